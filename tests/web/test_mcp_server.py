"""The official client against the daemon, by key and by OAuth, and against `spola mcp`. The model is scripted."""

import contextlib
import json
import re
import subprocess

import anyio
import httpx
from mcp import StdioServerParameters
from mcp.client.oauth import BearerAuth, BrowserAuth

from config.load import load
from spola.control.access import sign_in
from store.access import keys, members
from store.knowledge import initiatives
from tests.doubles.model import steps
from tests.mcp_user import McpUser, http_client, over_http
from tests.world import DONE, SPOLA, until


def cycle(world, user, subject):
    """Invoke, writeback, review, Evolve and a task, with case M2 on the way."""
    opened = user("open_session", agent="coder", initiative="Launch", task=f"plan the {subject}")
    at = {"session": opened["session"]}
    assert (opened["session"][:4], opened["workspace"], opened["role"]) == ("ses_", "acme", "admin")
    old = user("remember", text=f"The {subject} is on Tuesdays", **at)["id"]
    new = user("remember", text=f"The {subject} is on Thursdays", supersedes=old, **at)["id"]
    card = user("remember", text=f"The {subject} needs two reviewers", confidence=0.4, **at)["id"]
    (row,) = user("search", query=subject)["facts"]
    assert (row["id"], row["source"], row["author"], row["audience"]) == (new, opened["session"], "ann", "team")
    assert f"replaces {old}" in user("recall", id=new)["text"]
    assert [item["id"] for item in user("list_cards")["cards"]] == [card]
    user("decide_card", id=card, action="approve", **at)
    user("update_initiative", status=f"The {subject} is planned", **at)
    edit = user("propose_prompt_edit", text=f"Name the {subject} in each title.", reason="Ann asked.", **at)["id"]
    assert "only a person" in user.refused("decide_card", id=edit, action="approve", **at)
    world.run("cards", "approve", edit)

    after = user("open_session", initiative="Launch", task=f"the {subject}")
    assert after["prompt"] == f"{opened['prompt']}\n\nName the {subject} in each title."
    assert all(words in after["context"] for words in ("Thursdays", "two reviewers", f"{subject} is planned"))
    assert "Tuesdays" not in after["context"]
    task = user("start_task", text=f"Check the {subject}", **at)["task"]
    outcome = until(lambda: (found := user("follow_task", task=task))["settled"] and found, 120)
    assert [worker["state"] for worker in outcome["workers"]] == ["done"]
    assert "The total is fixed." in outcome["answers"][-1]
    assert f"The {subject} is on Thursdays" in world.model.asked("worker")[-1].text
    user("forget", id=new, **at)
    assert user.found(subject) == [f"The {subject} needs two reviewers"]


def test_the_official_client_completes_the_cycle_by_key_and_by_oauth(world, database):
    with database.tx("acme") as tx:
        key, secret = keys.create(tx, "laptop", ["mcp"], members.add(tx, "ann", "admin").id)
        initiatives.open_(tx, "Launch", "team", "ann")
    world.settings["workers"]["concurrency"] = 1
    world.settings["workspaces"] = {"acme": {}}
    world.model.worker = steps(DONE)
    url = f"{world.start().http.base_url}/mcp"
    with McpUser(over_http(url, BearerAuth(secret)), mode="legacy") as user:
        cycle(world, user, "release")

    world.http.get(sign_in.link_for_member(database, load(home=world.home, environ=world.env), "acme", "ann", "test"))

    def consent(start):
        page = world.http.get(start, follow_redirects=True)
        token = re.search(r'name="token" value="(\w+)"', page.text)[1]
        back = world.http.post(page.url, data={"token": token, "workspace": "acme"}).headers["location"]
        with contextlib.suppress(httpx.TransportError):  # The client may close its listener first.
            world.http.get(back)

    async def browse(start):
        await anyio.to_thread.run_sync(consent, start)

    with McpUser(over_http(url, BrowserAuth("Editor", open_url=browse, http_client_factory=http_client))) as user:
        assert user.client.protocol_version == "2026-07-28"
        cycle(world, user, "audit")
    assert [item["name"] for item in world.json("keys", "list")] == [key.name, "Editor (OAuth)"]


def test_stdio_serves_the_teams_memory_with_no_daemon(world):
    world.save()
    server = StdioServerParameters(command=SPOLA, args=["mcp"], env=world.env)
    with McpUser(server) as user:
        session = user.open()
        assert user("remember", session=session, text="We release on Tuesdays")["audience"] == "team"
        assert user.found("release") == ["We release on Tuesdays"]
        assert "--as MEMBER" in user.refused("open_session", task="x", private=True)
        assert "not running" in user("start_task", session=session, text="Check it")["note"]
    assert "no member nobody" in world.run("mcp", "--as", "nobody", code=1)


def test_d3_a_line_past_the_limit_is_refused_and_the_next_is_served(world):
    world.save()
    lines = [{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"a": "a" * 2**22}}]
    lines.append({"jsonrpc": "2.0", "id": 2, "method": "ping"})
    with subprocess.Popen([SPOLA, "mcp"], env=world.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write("".join(json.dumps(line) + "\n" for line in lines).encode())
        server.stdin.flush()
        refused, served = (json.loads(server.stdout.readline()) for _ in lines)
    assert "longer than 4 MB" in refused["error"]["message"] and served == {"jsonrpc": "2.0", "id": 2, "result": {}}
