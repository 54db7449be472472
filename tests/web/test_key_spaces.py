"""Which spaces a key reaches. No daemon runs: the tests take the Router's steps with its own tools."""

import json

import pytest

from config.load import load
from kernel.tools import ToolError
from memory.search import Search
from ports.mandate import Mandate
from router.actions import Actions
from router.policy import Policy
from router.turn import system_prompt
from spola.control.access import mcp_access
from spola.web.front import Front
from spola.web.mcp.server import create_server
from store import cards
from store.access import keys, members
from store.intake import triggers
from tests.mcp_user import McpUser
from tests.web.test_a2a_server import Server
from triggers.direct import DirectSource
from work.tasks import lifecycle
from work.tasks.tree import create_worker

SETTINGS = """
[memory]
embeddings = "none"
[workspaces.acme.github]
token = "unused-token"
api_url = "http://127.0.0.1:9"
repos = ["acme/shop", "acme/vault"]
[workspaces.acme.spaces."acme/vault"]
contributors = ["ann"]
"""


@pytest.fixture
def server(database, tmp_path):
    return Server(database, tmp_path, SETTINGS)


def act(server, request, tool, **given):
    tools = {item.name: item for item in Actions({request.id: request}, server.services["acme"].settings).tools}
    with server.tx() as tx:
        return tools[tool].call(json.dumps({"trigger": request.id} | given))(tx)


def test_d9_an_a2a_key_asks_for_work_only_where_it_was_given_that(server):
    request = server.request(task := server.send("what is in acme/shop?"))
    assert request.mandate.repos == ()
    with pytest.raises(ToolError, match="not a repository that you may use"):
        act(server, request, "start_worker", title="Look", brief="look", repo="acme/shop")
    with server.tx() as tx:
        assert "acme/" not in system_prompt(tx, server.services["acme"].settings, request.audience)
        # As the last release left it: a Worker of this key's, in a repository that the key was never given.
        earlier = create_worker(tx, request, "Look", "look", "acme/shop", Mandate(("acme/shop",)))
    with pytest.raises(ToolError, match="no right to work on"):
        act(server, request, "message_worker", worker=earlier.id, text="go on")
    server.send("go on", taskId=task["id"])
    assert server.request(task).verdict == "dropped"

    with server.tx() as tx:
        ann, bob = (members.add(tx, name, "member").id for name in ("ann", "bob"))
    for member, given, reached in [
        (None, ["acme/vault", "acme/removed"], ("acme/vault",)),
        (ann, [], ("acme/shop", "acme/vault")),
        (ann, ["acme/shop"], ("acme/shop",)),
        (bob, ["acme/shop", "acme/vault"], ("acme/shop",)),
    ]:
        with server.tx() as tx:
            _, secret = keys.create(tx, "", ["a2a"], member, given)
        request = server.request(server.send(key=secret))
        assert (request.mandate.repos, request.audience.startswith("outside:")) == (reached, bool(given))


def test_d9_an_mcp_key_shares_the_memory_and_reads_no_other_work(server, database, tmp_path, make_trigger):
    config = load(home=tmp_path, environ={})
    front = Front(config, database, {}, Search(config, database))
    policy = Policy(database, "acme", server.services["acme"].settings, {"mcp": DirectSource()}, None, True)
    with server.tx() as tx:
        asked = make_trigger(tx, "audit the CANARY ledger")
        worker = create_worker(tx, asked, "Audit", "CANARY", "acme/vault", Mandate(("acme/vault",)))
        card = cards.propose(tx, worker, "merge", "CANARY", "+CANARY", {"sha": "0" * 40})
        lifecycle.report(tx, worker.id, "done", "The CANARY ledger balances.")
        bare, _ = keys.create(tx, "", ["mcp"])
        pasted, operators = (keys.create_grant(tx, "client", "Editor", None, parent) for parent in (bare.id, None))

    def connected(key):
        return McpUser(create_server(front, lambda _: mcp_access.of_key("acme", key.id)))

    def request_of(user, **given):
        task = user("start_task", session=user.open(), text="stop all", **given)["task"]
        for lane in server.sql("select lane from triggers where source = 'mcp' and state = 'new'"):
            policy.drain(lane)
        assert user("follow_task", task=task, wait=0)["task"] == task
        with server.tx() as tx:
            return triggers.of_thread(tx, task)[0]

    with connected(pasted) as user:  # A grant acts as the key that was pasted to give it.
        session = user.open()
        for hidden in (asked.id, asked.thread_id, worker.id):
            assert "nothing to recall" in user.refused("recall", id=hidden)
        assert "CANARY" not in user("recall", query="canary")["text"]
        assert user("list_cards")["cards"] == [] and card.id in user.refused("show_card", id=card.id)
        fact = user("remember", session=session, text="We release on Tuesdays")
        assert fact["audience"] == "team" and "Tuesdays" in user("recall", id=fact["id"])["text"]
        refusal = user.refused("start_task", session=session, text="look", repo="shop")
        assert "--space" in refusal and "acme/" not in refusal
        request = request_of(user)
        assert (request.mandate.repos, request.audience) == ((), f"outside:{bare.id}")
        with pytest.raises(ToolError, match="may not use schedules"):
            act(server, request, "schedule", action="task", when="in 2h", text="look")
    with server.tx() as tx:
        given, _ = keys.create(tx, "", ["mcp"], None, ["acme/vault"])
    with connected(given) as user:
        assert request_of(user, repo="vault").mandate.repos == ("acme/vault",)
    with connected(operators) as user:
        assert "CANARY" in user("recall", id=worker.id)["text"] and len(user("list_cards")["cards"]) == 1


def test_d9_the_command_gives_spaces_by_name_and_refuses_one_that_is_not_there(world):
    create = ("keys", "create", "--scope", "a2a", "--scope", "metrics", "--space")
    assert world.json(*create, "SHOP", "--space", "acme/shop")["spaces"] == ["acme/shop"]
    assert "no space vault" in world.run(*create, "vault", code=2)
    assert world.sql("select spaces from keys") == [["acme/shop"]]
