"""An agent's folder, as people save it and as they get it wrong."""

import os

import pytest

from config import agent_files
from config.agent_files import BadFolder, Entry, Skill
from config.agent_folders import Agent, shipped, shipped_files
from tests.agent_folders import MANIFEST, PROMPT, SCRIBE, SKILL, as_bytes, write
from work.definitions import parse

NOTES = "skills/release-notes/SKILL.md"
READ = Agent(
    "scribe", "Writes the changelog of a release.", PROMPT.strip(), "worker",
    ("shell", "read_file", "wait_command", "skill", "report"), {"iterations": 20, "time": 600, "concurrency": 2},
    ("github.merged repo:acme/shop",), ("docs.example.com",), (Skill("release-notes", "Write the notes of a release."),),
)  # fmt: skip


def head(text):
    return {NOTES: f"---\n{text}\n---\nDo it.\n"}


def test_only_the_coder_can_change_a_repository_and_only_the_researcher_can_fetch():
    coder, researcher, reviewer = (parse(name, shipped_files(name)) for name in shipped())
    assert (coder.name, coder.tools) == ("coder", None)
    assert not {"write_file", "edit_file", "open_pull_request", "rerun_ci"} & {*reviewer.tools, *researcher.tools}
    assert {"review", "submit_review"} <= set(reviewer.tools)
    assert ("fetch" in researcher.tools, "fetch" in reviewer.tools) == (True, False)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").rstrip().encode(),
        lambda text: f"\n{text}\n\n".replace("---\n", "--- \t\n").encode(),
    ],
)
def test_every_way_of_saving_gives_the_same_agent(save):
    files = {path: save(text) for path, text in SCRIBE.items()}
    assert parse("scribe", files) == READ
    assert (
        agent_files.skill_instructions(files, "release-notes")
        == "Group the changes by what users notice. See references/tone.md."
    )


def test_letter_case_stray_spaces_and_litter_do_not_matter(tmp_path):
    loud = (
        MANIFEST.replace("description", "Description").replace('"shell"', '" Shell "').replace("[limits]", "[LIMITS]")
    )
    files = {
        "Agent.TOML": f'Model = " Worker"\n{loud.replace("docs.", " Docs.")}',
        "PROMPT.md": PROMPT,
        "Skills/Release-Notes/skill.md": SKILL.replace("name: release", "Name:  Release"),
        ".env": "private", ".git/config": "", "Skills/.DS_Store": "", "Skills/Release-Notes/__pycache__/a.pyc": "",
    }  # fmt: skip
    read = agent_files.read(write(tmp_path, files))
    assert list(read) == ["agent.toml", "prompt.md", NOTES]
    assert parse(" Scribe", read) == READ


def test_front_matter_is_never_expanded_or_constructed():
    laughs = "\n".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 40))
    text = f"a0: &a0 no\n{laughs}\nx: !!python/name:os.getcwd\nname: release-notes\ndescription: >\n  2030\n  plans"
    assert parse("scribe", as_bytes(SCRIBE | head(text))).skills == (Skill("release-notes", "2030 plans"),)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent.toml": None}, "agent.toml is missing"),
        ({"agent.toml": ""}, "agent.toml: description: is missing"),
        (
            {"agent.toml": 'description = "a"\ntools = [shell]'},
            "agent.toml, line 2: it is not valid TOML.* go in quotes",
        ),
        ({"agent.toml": 'description =\xa0"a"'}, "line 1: .* column 14; an invisible .* NO-BREAK SPACE"),
        ({"agent.toml": f"tool = []\n{MANIFEST}"}, "tool: unknown key; did you mean tools"),
        ({"agent.toml": f"Tools = []\n{MANIFEST}"}, "tools is given twice"),
        ({"agent.toml": f'model = "gpt"\n{MANIFEST}'}, "model: must be 'router'"),
        ({"agent.toml": f'{MANIFEST}environment = "unconfined"'}, "limits.environment: unknown key"),
        ({"agent.toml": MANIFEST.replace('"10m"', "inf")}, "limits.time: must be a finite"),
        ({"agent.toml": MANIFEST.replace("= 20", "= 0")}, "limits.iterations: must be greater"),
        ({"agent.toml": MANIFEST.replace("shell", "bash")}, "tools.0: there is no tool 'bash'"),
        ({"agent.toml": MANIFEST.replace("shell", "[w__]*")}, "tools.0: .* SERVER__TOOL"),
        ({"agent.toml": MANIFEST.replace("docs.example", "*")}, "hosts.0: .* is not a host"),
        ({"agent.toml": MANIFEST.replace("docs.", "good.com@docs.")}, "hosts.0: .* is not a host"),
        ({"agent.toml": MANIFEST.replace("merged", "landed")}, "subscriptions: github has no kind 'landed'"),
        ({"agent.toml": MANIFEST.replace("Writes", "x" * 200)}, "description: must be one line of 1 to 200"),
        ({"agent.toml": "a = " + "[" * 5000}, "agent.toml: it is nested more than 16 deep"),
        ({"prompt.md": " \n"}, "prompt.md is empty"),
        ({"prompt.md": "one\ncafé".encode("latin-1")}, "prompt.md, line 2: this is not UTF-8"),
        ({"prompt.md": "no mark".encode("utf-16-le")}, "prompt.md, line 1: this is not UTF-8"),
        ({"prompt.md": "x" * 40_001}, "prompt.md has 40,001 characters"),
        ({NOTES: None}, f"{NOTES} is missing"),
        ({NOTES: "# Notes"}, f"{NOTES}, line 1: it must begin with"),
        ({NOTES: SKILL.partition("Group")[0]}, "no instructions"),
        (head("name: release-notes"), f"{NOTES}: description is missing"),
        (head("name: other\ndescription: a"), "must be that of its folder, release-notes"),
        (head("name: release-notes\ndescription: Use when: asked"), f"{NOTES}, line 3: .* needs quotes"),
        (head("name: release-notes\ndescription: [a, b]"), "description must be text"),
        (head("name: release-notes\ndescription: a\nName: b"), "line 4: name is given twice"),
        (head("name: release-notes\ndescription: a\x1b"), "line 3: .* U.001B"),
        (head("name: release-notes\ndescription: " + "x" * 1025), "description has 1,025 characters"),
        (head("a: " + "[" * 3000), "nested more than 10 deep"),
        ({"skills/my_skill/SKILL.md": SKILL}, "skills/my_skill: a skill's name"),
        ({"skills/SKILL.md": SKILL}, "needs a folder of its own"),
        ({f"skills/s{n}/SKILL.md": "" for n in range(30)}, "holds 31 skills"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_by_its_file_and_its_key_or_line(change, message):
    with pytest.raises(BadFolder, match=message):
        parse("scribe", as_bytes(SCRIBE | change))


@pytest.mark.parametrize("name", ["router", "Policy", "../coder", "-x", "", "a" * 41])
def test_some_names_are_no_agents(name):
    with pytest.raises(BadFolder, match="cannot name an agent"):
        parse(name, as_bytes(SCRIBE))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        *(
            ([path], "leaves the folder")
            for path in ("../a", "/etc/a", "skills/../../a", "a\\..\\b", ".hidden/../../a")
        ),
        (["a\nb"], "must be printable"),
        (["prompt.md", "Prompt.md"], "one name in two spellings"),
        (["skills/a/b", "Skills/A/b/c"], "both a file and a folder"),
        ([str(n) for n in range(201)], "more than 200 files"),
    ],
)
def test_paths_that_cannot_be_kept_inside_the_folder_are_refused(paths, message):
    with pytest.raises(BadFolder, match=message):
        agent_files.admit(Entry(path, "file", 1) for path in paths)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.symlink_to(path.parents[2]), "skills/extra is a symbolic link"),
        (lambda path: write(path, {".git": "gitdir: elsewhere"}), "skills/extra is a submodule"),
        (os.mkfifo, "skills/extra is a special file"),
        (lambda path: path.write_bytes(bytes(2**21)), "larger than 2 MB; skills/extra alone"),
    ],
)
def test_a_folder_on_disk_holds_only_plain_files(tmp_path, make, message):
    make(write(tmp_path / "scribe") / "skills/extra")
    with pytest.raises(BadFolder, match=message):
        agent_files.read(tmp_path / "scribe")
