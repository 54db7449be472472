"""A small agent, for tests to install."""

SKILL = """---
name: release-notes
description: Write the notes of a release.
metadata:
  author: tests
---
Group the changes by what users notice. See references/tone.md.
"""
PROMPT = "You write the changelog.\n\nBe brief.\n\nName each author.\n\nEnd with one report.\n"
MANIFEST = """description = "Writes the changelog of a release."
tools = ["shell", "read_file"]
hosts = ["docs.example.com"]
subscriptions = ["github.merged repo:acme/shop"]

[limits]
iterations = 20
time = "10m"
concurrency = 2
"""
SCRIBE = {
    "agent.toml": MANIFEST,
    "prompt.md": PROMPT,
    "skills/release-notes/SKILL.md": SKILL,
    "skills/release-notes/references/tone.md": "No exclamation marks.\n",
    "skills/release-notes/scripts/count.sh": "#!/bin/sh\r\necho counted $((6 * 7))\r\n",
}


def as_bytes(files):
    return {path: text.encode() if isinstance(text, str) else text for path, text in files.items() if text is not None}


def write(folder, files=SCRIBE):
    for path, content in as_bytes(files).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder
