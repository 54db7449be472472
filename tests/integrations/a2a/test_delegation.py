"""Delegations, through the real tool, dispatcher and watcher, to remote agents on loopback that behave and that do not."""

import contextlib
import json
import socket
import subprocess
import sys

import pytest

from config.errors import SpolaError
from config.load import load
from config.tables.mcp_and_a2a import RemoteAgent
from integrations.a2a.client import LARGEST_ANSWER, Remote
from integrations.a2a.service import Delegate, delegate
from integrations.a2a.updates import LONGEST_TEXT
from integrations.a2a.watchers import CardReader, DelegationWatcher
from kernel.tools import ToolError
from memory import material
from memory.recall import Recall, recall
from ports.errors import ServiceError
from ports.mandate import Mandate
from router.policy import Policy
from spola.daemon.wiring import connect
from store.intake import triggers
from store.tasks import delegations, entries, inbox, workers
from store.tasks.entries import Call, Reply
from tests.doubles.a2a import OfficialAgent, ScriptedAgent, rpc_error, task
from tests.doubles.server import Response, hang_up, once
from tests.world import Gate, toml, until
from triggers.direct import DirectSource
from work.delivery import Dispatcher
from work.tasks import lifecycle, remote_tasks
from work.tasks.tree import create_worker
from workers.toolbox import scope_of

KEY = "the-library-key"


class Team:
    def __init__(self, database, home, make_trigger, agent):
        self.database, self._home, self._make_trigger, self.agent = database, home, make_trigger, agent
        self.configure()

    def configure(self, mode="mention", **remote):
        workspace = {"mode": mode, "a2a": {"library": {"url": self.agent.url, "key": KEY} | remote}}
        (self._home / "spola.toml").write_text(f"workspaces = {toml({'acme': workspace})}")
        self.services = connect(load(home=self._home, environ={}), self.database, "acme")
        self.agents = self.services.settings.a2a
        self.watcher = DelegationWatcher(self.database, "acme", self.agents)

    def tx(self):
        return self.database.tx("acme")

    def new_worker(self, **mandate):
        with self.tx() as tx:
            self.worker = create_worker(tx, self._make_trigger(tx), "Stock", "stock", None, Mandate(**mandate))

    def delegate(self, text="count the books", same_worker=False):
        if not same_worker:
            self.new_worker()
        with self.tx() as tx:
            delegate(tx, self.agents, self.worker.id, Delegate(agent="library", text=text))
        return self

    def deliver(self):
        """One try at each row, without the wait that a failure earns it."""
        with self.tx() as tx:
            lanes = tx.values("update outbox set not_before = now() where state = 'pending' returning lane")
        for lane in set(lanes):
            Dispatcher(self.database, "acme", self.services, "test").drain(lane)

    def until(self, condition):
        def step():
            self.deliver()
            self.watcher.poll()
            with self.tx() as tx:
                return condition(tx)

        return until(step)

    def news(self):
        """The one Trigger that wakes the Worker."""
        (mail,) = self.until(lambda tx: inbox.pending(tx, self.worker.id))
        self.deliver()
        self.watcher.poll()
        with self.tx() as tx:
            assert (inbox.pending(tx, self.worker.id), workers.get(tx, self.worker.id).state) == ([mail], "ready")
            inbox.mark(tx, [mail], "read")
            return triggers.get(tx, mail.trigger_id)

    def failure(self):
        news = self.news()
        assert news.kind == "delegation_failed"
        return news.text

    def shows(self, words):
        self.until(lambda tx: words in workers.get(tx, self.worker.id).progress)

    def stop(self):
        with self.tx() as tx:
            lifecycle.stop(tx, self.worker.id, "Enough.")


@pytest.fixture
def team(database, tmp_path, make_trigger, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.closing(ScriptedAgent()) as agent:
        yield Team(database, tmp_path, make_trigger, agent)
    assert agent.violations == []


def test_the_official_sdks_server_is_discovered_asks_and_answers(team):
    with contextlib.closing(OfficialAgent()) as official:
        team.configure(url=official.url)
        CardReader(team.database, "acme", "library", team.agents["library"]).poll()
        with team.tx() as tx:
            assert delegations.summary(tx, "library", official.url) == "Library: Counts books. Skills: Count: By shelf"
        question, result = team.delegate().news(), team.delegate("the top one", same_worker=True).news()
    assert (question.kind, question.text) == ("delegation_question", "Which shelf?")
    assert (result.kind, result.text) == ("delegation_done", "42 on the top one")


def test_an_agent_with_no_stream_is_polled_through_an_outage_and_its_result_is_outside_text(team):
    agent = team.agent
    agent.task = task("WORKING", "On the\nladder")
    team.delegate().shows("library: On the ladder")
    agent.answers["GetTask"] = Response(b"", 503)
    team.shows("HTTP 503")
    artifacts = [{"artifactId": "a", "parts": [{"raw": "AAE=", "filename": "a.png"}, {"text": "x" * 2 * LONGEST_TEXT}]}]
    agent.task, agent.answers = task("COMPLETED", artifacts=artifacts), {}
    other_edge = DelegationWatcher(team.database, "acme", team.agents)
    other_edge.poll()
    news = team.news()
    other_edge.poll()

    assert (news.source, news.automated, news.mandate, news.state) == ("a2a", True, None, "done")
    assert news.text.startswith("[A part that is not text was left out: a.png") and len(news.text) < LONGEST_TEXT + 100
    assert {request.headers["authorization"] for request in agent.log} == {f"Bearer {KEY}"}
    assert agent.calls("CancelTask") == []


def test_a_question_that_still_shows_after_its_answer_is_not_asked_twice(team):
    team.agent.task = task("INPUT_REQUIRED", "Which shelf?")
    assert team.delegate().news().text == "Which shelf?"
    team.delegate("The top one", same_worker=True).until(lambda tx: len(team.agent.calls("GetTask")) > 1)
    team.agent.task = task("COMPLETED", "42")
    assert team.news().text == "42"
    assert [sent["message"].get("taskId") for sent in team.agent.calls("SendMessage")] == [None, "t1"]


def test_each_bad_answer_to_a_message_is_a_clear_failure(team):
    flood = json.dumps({"result": "x" * LARGEST_ANSWER}).encode()
    team.agent.answers["ListTasks"] = rpc_error(-32601, "no such method")
    for method, answer, words in [
        ("card", Response(b"<html>"), "not valid A2A"),
        ("card", Response({"name": "Library"}), "offers neither"),
        ("card", Response({}, 404), "answers HTTP 404; check `url`"),
        ("SendMessage", Response({}, 401), "answers HTTP 401; check `key`"),
        ("SendMessage", Response({"result": {"task": {"id": "t1"}}}), "no known state"),
        ("SendMessage", Response(flood), "larger than 4 MB"),
        ("SendMessage", Response(b"", headers={"Content-Encoding": "gzip"}), "compressed"),
        ("SendMessage", rpc_error(-32602, "no thanks"), "it refused: no thanks"),
        ("SendMessage", Response({"result": {"task": task("REJECTED", "Closed")}}), "rejected the task.\n\nClosed"),
    ]:
        team.agent.answers[method] = answer
        assert words in team.delegate().failure()
        del team.agent.answers[method]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        team.configure(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "the remote agent library: it cannot be reached" in team.delegate().failure()
    with team.tx() as tx:
        assert tx.values("select id from outbox where state = 'pending'") == []


def test_the_key_goes_to_no_other_origin(team):
    with contextlib.closing(ScriptedAgent()) as elsewhere:
        team.agent.card = elsewhere.card
        assert f"its card points to {elsewhere.url}" in team.delegate().failure()
        team.agent.answers["card"] = Response({}, 307, {"Location": elsewhere.url})
        assert "HTTP 307" in team.delegate().failure()
    assert elsewhere.log == []


def test_an_agent_that_loses_the_task_turns_to_junk_or_stalls(team):
    agent, gate = team.agent, Gate()
    agent.answers["GetTask"] = rpc_error(-32001, "Task not found")
    assert "it does not know the task" in team.delegate().failure()

    team.configure(patience="1ms")
    agent.answers["GetTask"] = Response([1, 2])
    assert "given up: the remote agent library: its answer is not valid A2A" in team.delegate().failure()

    team.configure()
    del agent.answers["GetTask"]
    team.delegate().deliver()
    with team.tx() as tx:
        tx.run("update delegations set deadline = now() where state = 'working'")
    assert "It timed out: there was no result within 3600 s" in team.failure()
    assert len(agent.calls("CancelTask")) == 3

    team.configure(timeout="300ms")
    agent.before = lambda request: gate.hold()
    assert "no answer within 0.3 s" in team.delegate().failure()
    gate.open()


def test_a_stream_that_floods_gives_way_to_polling(team):
    agent = team.agent
    agent.card["capabilities"]["streaming"] = True
    event = {"result": {"statusUpdate": {"taskId": "t1", "status": task("WORKING", "la " * 30_000)["status"]}}}
    flood = f"data: {json.dumps(event)}\n\n".encode() * 60
    agent.answers["SubscribeToTask"] = Response(flood, headers={"Content-Type": "text/event-stream"})
    team.delegate().until(lambda tx: len(agent.calls("GetTask")) > 2)
    team.shows("library: la la")
    agent.task = task("COMPLETED", "42")
    assert (team.news().text, len(agent.calls("SubscribeToTask"))) == ("42", 1)


def test_a_message_whose_answer_was_lost_is_looked_for_and_not_sent_again(team):
    team.agent.after = once(lambda request: request.method == "POST", hang_up)
    team.agent.task = task("COMPLETED", "42")
    assert (team.delegate().news().text, len(team.agent.calls("SendMessage"))) == ("42", 1)


def test_stopping_the_worker_cancels_at_every_stage(team):
    def counts():
        team.deliver()
        return len(team.agent.calls("SendMessage")), len(team.agent.calls("CancelTask"))

    team.delegate().stop()
    assert counts() == (0, 0)
    team.agent.after = once(lambda request: request.method == "POST", team.stop)
    team.delegate().deliver()
    assert counts() == (1, 1)
    team.agent.after = once(lambda request: request.method == "POST", hang_up)
    team.delegate().deliver()
    team.stop()
    assert counts() == (2, 2)
    assert team.agent.calls("CancelTask") == [{"id": "t1"}] * 2


def test_a_result_that_its_worker_never_read_commands_nothing(team):
    team.agent.task = task("COMPLETED", "stop all")
    team.delegate().deliver()
    with team.tx() as tx:
        lifecycle.report(tx, team.worker.id, "failed", "It broke.")
    Policy(team.database, "acme", team.services.settings, {"a2a": DirectSource()}, None, True).drain("a2a:delegations")
    with team.tx() as tx:
        assert tx.values("select verdict from triggers where source = 'a2a' and mandate is null") == ["dropped"]


def test_d9_an_outside_partys_task_uses_a_remote_agent_only_where_the_settings_allow_that(team, make_trigger):
    with team.tx() as tx:
        team.worker = create_worker(tx, make_trigger(tx, audience="outside:key_1"), "Ask", "ask", None, Mandate())
    with pytest.raises(ToolError, match="allow_outside"):
        team.delegate(same_worker=True)
    team.configure(allow_outside=True)
    with team.delegate(same_worker=True).tx() as tx:
        assert tx.values("select state from delegations") == ["sending"]


def test_who_may_not_delegate(team):
    for mandate, setting in (({"write": False}, "allow_read_only"), ({"unasked": True}, "allow_unasked")):
        team.configure()
        team.new_worker(**mandate)
        with pytest.raises(ToolError, match=setting):
            team.delegate(same_worker=True)
        team.configure(**{setting: True})
        team.delegate(same_worker=True).stop()

    team.delegate()
    with team.tx() as tx:
        workers.forbid_writing(tx, team.worker)
    assert "read-only" in team.failure()
    team.configure(mode="shadow")
    assert team.delegate().failure() == "It was not sent: shadow mode"

    team.new_worker()
    with team.tx() as tx:
        sql = "update triggers set source = 'a2a', detail = :detail where id = :id"
        tx.run(sql, id=team.worker.trigger_id, detail={remote_tasks.CHAIN_KEY: list("abcd")})
    with pytest.raises(ToolError, match="the chain of delegations is too long"):
        team.delegate(same_worker=True)
    assert team.agent.log == []


def test_no_worker_waits_for_an_agent_that_left_the_settings_or_a_message_that_was_cancelled(team):
    team.delegate().deliver()
    team.watcher = DelegationWatcher(team.database, "acme", {})
    assert "no longer in the settings" in team.failure()
    team.delegate()
    with team.tx() as tx:
        tx.run("update outbox set state = 'cancelled' where kind = 'delegate' and state = 'pending'")
    assert "was cancelled" in team.failure()


@pytest.mark.parametrize("url", ["http://example.org", "https://me:secret@example.org", "https://example.org:x"])
def test_a_wrong_address_in_the_settings_names_its_key(team, url):
    with pytest.raises(SpolaError, match=r"a2a\.library\.url"):
        team.configure(url=url)


def test_the_sdk_is_not_loaded_before_it_is_needed():
    modules = "integrations.a2a.watchers, integrations.a2a.service, work.delivery"
    check = f"import sys, {modules}; print('a2a' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "False\n"


def test_a_child_recalls_a_long_result_and_what_its_parent_learns_is_in_doubt(team, make_trigger):
    with team.tx() as tx:
        request = make_trigger(tx, audience="private:slack:D1")
        root = create_worker(tx, request, "Stock", "stock", "acme/shop", Mandate())
        team.worker = create_worker(tx, request, "A part", "count", "acme/shop", Mandate(), parent=root)
        entries.append(tx, root.id, Reply("Over to my child."))
        assert material.of_worker(tx, root.id, {}, 8000).doubt is None
        entries.append(tx, team.worker.id, Reply("", (Call("1", "delegate", "{}"),)))
    team.agent.task = task("COMPLETED", "x" * 15_000 + " The end.")
    news = team.delegate(same_worker=True).news()
    with team.tx() as tx:
        assert "The end." in recall(tx, scope_of(tx, team.worker.id), Recall(id=news.id, page=2), 12_000)
        assert "through delegate" in material.of_worker(tx, root.id, {}, 8000).doubt


def test_an_agent_that_asks_for_patience_is_heard():
    with contextlib.closing(ScriptedAgent()) as agent, Remote("library", RemoteAgent(url=agent.url)) as remote:
        agent.answers["GetTask"] = Response({}, 429, {"Retry-After": "7"})
        with pytest.raises(ServiceError, match="HTTP 429") as failure:
            remote.get("t1")
    assert (failure.value.permanent, failure.value.retry_after) == (False, 7)
