"""An agent goes from one workspace to another and takes a task, against the running daemon and a scripted model."""

import json

from tests.agent_folders import PROMPT, write
from tests.doubles.model import call, steps
from tests.doubles.server import Double
from tests.repos import git

ACME, STUDIO = ("--workspace", "acme"), ("--workspace", "studio")


def test_an_agent_published_to_a_catalogue_is_installed_in_another_workspace_and_takes_a_task(world):
    git(world.folder, "init", "-q", "--bare", shelf := world.folder / "shelf.git")
    world.settings["workspaces"] = {"acme": {"catalogues": {"shelf": str(shelf)}}, "studio": {}}
    world.doubles.append(private := Double())
    world.model.router = lambda prompt: [
        call("start_worker", trigger=t.id, title=agent, brief=t.text, agent=agent)
        for t in prompt.batch
        for agent in ["scribe" if "changelog" in t.text else "researcher"]
    ]
    scribe = steps(
        [
            ("skill", {"name": "Release-Notes", "place": True}),
            ("skill", {"name": "release-notes", "file": "references/tone.md"}),
            ("skill", {"name": "release-notes", "file": "../../prompt.md"}),
            call("shell", command="~/skills/release-notes/scripts/count.sh"),
        ],
        lambda prompt: call("report", status="done", text=prompt.results[-1]),
    )
    researcher = steps(
        [call("fetch", url=private.url), call("fetch", url=f"{private.url}/?key=ghp%5F{'a' * 36}")],
        lambda prompt: call("report", status="failed", text=" | ".join(prompt.results)),
    )
    world.model.worker = lambda prompt: (scribe if prompt.system.startswith(PROMPT.strip()) else researcher)(prompt)
    world.start()

    write(world.folder / "scribe")
    published = world.json("agents", "publish", "./scribe", "--catalogue", shelf, *STUDIO)
    assert [item["name"] for item in world.json("agents", "search", "changelog", *ACME)] == ["scribe"]
    card = world.json("agents", "install", "scribe", *ACME)
    assert (card["state"], card["commit"]) == ("proposed", published["commit"])
    world.run("cards", "approve", card["id"], *ACME)
    assert [item["name"] for item in world.json("agents", *STUDIO)] == ["coder", "researcher", "reviewer"]
    assert f"{shelf} at {published['commit']}" in world.run("agents", "show", "scribe", *ACME)

    assert "counted 42" in world.run("ask", "write the changelog", *ACME)
    routed = next(prompt for prompt in world.model.prompts if prompt.role == "router")
    assert "- scribe: Writes the changelog of a release." in routed.system
    first, second = (prompt for prompt in world.model.prompts if prompt.role == "worker")
    assert sorted(first.tools) == ["read_file", "report", "shell", "skill", "wait_command"]
    assert "[release-notes] Write the notes of a release." in json.dumps(first.body)
    assert "Group the changes" not in json.dumps(first.body)
    body, tone, outside, _ = second.results
    assert body.startswith("Group the changes")
    assert ("No exclamation marks." in tone, "this skill has no file" in outside) == (True, True)

    refused = world.run("ask", "read our wiki", *STUDIO, code=1)
    assert ("is not on the public web" in refused, "looks like a secret" in refused, private.log) == (True, True, [])
    assert "skill" not in [prompt for prompt in world.model.prompts if prompt.role == "worker"][-1].tools

    assert "up to date" in world.run("agents", "update", "scribe", *ACME)
    assert world.json("agents", "remove", "scribe", *ACME)["name"] == "scribe"
