"""Slack's adapters against the double, with no daemon: what is read, how often, and what a limit does to it."""

import time
from dataclasses import replace

import pytest

from config.load import load
from config.settings import Workspace
from integrations.slack.api import SlackApi
from integrations.slack.catch_up import SlackCatchUp
from integrations.slack.parse import parse
from integrations.slack.receiver import SlackReceiver
from integrations.slack.settings import Slack
from integrations.slack.source import SlackSource
from ports.errors import ServiceError
from spola.daemon.wiring import connect
from store import cards
from store.cards import Proposal
from store.intake import triggers
from tests.doubles.server import Response, once
from tests.doubles.slack import ELSEWHERE, GRID, MENTION, SlackDouble
from tests.world import toml, until
from triggers import payloads
from work.delivery import Dispatcher

LIMITED = Response({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": "1"})


class Team:
    def __init__(self, slack, database):
        self.slack, self.database, self.api = slack, database, SlackApi(Slack(**slack.settings))
        self.catch_up, self.source = SlackCatchUp(database, "acme", self.api), SlackSource(database, "acme", self.api)
        self.catch_up.poll()

    def hear(self, event):
        with self.database.tx("acme") as tx:
            return triggers.get(tx, triggers.record(tx, parse(self.slack.envelope(event))))

    def stored(self):
        with self.database.tx("acme") as tx:
            return [(item.kind, item.text) for item in triggers.latest(tx, 100)[::-1]]

    def after_gap(self):
        before = len(self.stored())
        self.catch_up.soon()
        self.catch_up.poll()
        return self.stored()[before:]

    def threads_read(self):
        return [call["ts"] for call in self.slack.calls("conversations.replies")]


@pytest.fixture
def slack():
    double = SlackDouble()
    yield double
    double.close()
    assert double.violations == []


@pytest.fixture
def team(slack, database):
    return Team(slack, database)


def test_edits_and_deleted_roots_of_a_gap_are_found_once(team, slack):
    edited, deleted, heard = (slack.write(text) for text in ("to 1.4", "a secret", "teh"))
    slack.write("Working on it", thread=deleted, user="U0OTHER")
    assert len(team.after_gap()) == 4
    team.hear(slack.edit(heard, "the"))
    slack.edit(edited, "to 1.5")
    slack.delete(deleted)
    slack.edit(slack.write("brnad new"), "brand new")
    assert team.after_gap() == [("edit", "to 1.5"), ("delete", ""), ("message", "brand new")]
    assert team.after_gap() == []


def test_a_round_reads_only_threads_with_news_and_goes_on_after_a_rate_limit(team, slack):
    roots = [slack.write(f"root {number}") for number in range(4)]
    for root in roots:
        slack.write("an old reply", thread=root)
    team.after_gap()
    for root in roots[:3]:
        slack.write("a new reply", thread=root)
    slack.log.clear()
    slack.before = once(lambda request: request.data.get("ts") == roots[1]["ts"], lambda: LIMITED)
    assert team.after_gap() == []
    until(lambda: team.catch_up.poll() or team.stored().count(("message", "a new reply")) == 3)
    assert team.threads_read() == [roots[number]["ts"] for number in (2, 1, 1, 0)]


def test_what_a_channel_said_before_spola_joined_stays_unanswered(team, slack):
    before = slack.next_ts()
    team.after_gap()
    slack.write("before the invitation", channel="C0NEW", ts=before)
    slack.write("since", channel="C0NEW")
    assert team.after_gap() == [("message", "since")]


def test_a_thread_is_read_once_until_the_next_gap_and_a_limit_is_waited_out(team, slack):
    root = slack.write("never delivered")
    first = team.hear(slack.write(f"{MENTION} one", thread=root))
    slack.before = once(lambda request: "replies" in request.path, lambda: LIMITED)
    with pytest.raises(ServiceError, match="ratelimited"):
        team.source.gather(first, whole_thread=True)
    team.source.gather(replace(first, attempts=1), whole_thread=True)
    assert ("message", "never delivered") in team.stored()

    slack.log.clear()
    second = team.hear(slack.write(f"{MENTION} two", thread=root))
    assert team.source.identify(second).addressed
    team.source.gather(second, whole_thread=True)
    assert slack.log == []
    team.after_gap()
    slack.log.clear()
    team.source.gather(second, whole_thread=True)
    assert team.threads_read() == [root["ts"]]


def test_a_page_in_the_place_of_an_answer_passes(team, slack):
    slack.before = lambda request: Response(b"<html>Please wait</html>", headers={"Content-Type": "text/html"})
    with pytest.raises(ServiceError) as failure:
        team.api.call("chat_postMessage", channel="C0GENERAL", text="hello")
    assert not failure.value.permanent


@pytest.mark.parametrize("text", ["Merge **this**?", "合併しますか。" * 400], ids=["short", "long in bytes"])
def test_a_settled_card_shows_its_decision_in_the_place_of_its_buttons(slack, database, tmp_path, text):
    (tmp_path / "spola.toml").write_text(f"workspaces.acme.slack = {toml(slack.settings)}")
    dispatcher = Dispatcher(database, "acme", connect(load(home=tmp_path, environ={}), database, "acme"), "test")
    with database.tx("acme") as tx:
        about = triggers.get(tx, triggers.record(tx, parse(slack.envelope(slack.write("cards")))))
        card = cards.put(tx, Proposal(kind="fact", title="t", content="c", proposal={}, audience="team"), "spola")
        cards.show(tx, card, about, text)
        cards.settle(tx, card.id, "approved", "Member <!here>")  # Even before the card has left.
    dispatcher.drain(about.thread_id)

    (posted,), (message, _) = slack.calls("chat.postMessage"), slack.buttons()[0]
    *shown, line = message["blocks"]
    assert shown == posted["blocks"][:-1]
    assert (line["type"], line["elements"][0]["text"]) == ("context", "Approved by Member &lt;!here&gt;")


@pytest.mark.parametrize("org_wide", [False, True], ids=["one team", "a whole grid"])
def test_v4_a_message_in_a_shared_channel_is_one_trigger_whichever_way_it_comes(slack, database, org_wide):
    slack.org_wide, slack.users["U0MEMBER"]["enterprise_user"] = org_wide, {"enterprise_id": GRID}
    team, mention = Team(slack, database), slack.write(f"{MENTION} hello", channel="C0SHARED")
    receiver = SlackReceiver(database, "acme", Workspace(slack=slack.settings))
    request = team.hear(mention)
    receiver.store(slack.envelope(mention | {"type": "app_mention"}) | {"team_id": "T0THIRD"})
    slack.write("missed", channel="C0OTHER")
    assert team.after_gap() == [("message", "missed")] and len(team.stored()) == 2

    button = {"action_id": "spola_card_approve", "text": {"text": "Approve"}, "value": "approve crd_1"}
    blocks = [{"type": "actions", "elements": [button]}]
    team.api.call("chat_postMessage", channel="C0SHARED", thread_ts=mention["ts"], text="A card", blocks=blocks)
    receiver.store(payloads.read(slack.press("Approve")))
    with database.tx("acme") as tx:
        (pressed,) = triggers.latest(tx, 1)
    assert (pressed.kind, pressed.thread_id) == ("button", request.thread_id)
    for origin in map(team.source.identify, (request, pressed)):
        assert (origin.addressed, origin.refusal, origin.audience) == (True, None, "outside:slack:C0SHARED")


def test_v4_an_outsider_is_not_obeyed_and_is_no_admin_here(team, slack, database):
    slack.users |= {"U0VAGUE": {"team_id": None}, "U0THEIRS": {"team_id": ELSEWHERE, "is_admin": True}}
    heard = [team.hear(slack.write(MENTION, user, "C0SHARED")) for user in ("U0OUTSIDER", "U0VAGUE", "U0THEIRS")]
    assert all("only full members" in team.source.identify(item).refusal for item in heard)
    inviting = SlackSource(database, "acme", SlackApi(Slack(**slack.settings, allowed_users=["U0THEIRS"])))
    assert (inviting.identify(heard[2]).refusal, inviting.identify(heard[2]).admin) == (None, False)


def test_a_long_gap_loses_no_request(team, slack, database):
    def days_ago(days):
        return f"{time.time() - days * 86400:.6f}"

    with database.tx("acme") as tx:
        tx.run("update cursors set position = :start", start={"began": days_ago(5)})
    slack.write(f"{MENTION} on Friday", ts=days_ago(3))
    slack.write("small talk on Friday", ts=days_ago(2.9))
    for number in range(40):
        slack.write(f"Monday {number}")
    root = slack.write("It broke")
    slack.write("a trace", thread=root, reactions=[{"name": "spola", "users": ["U0MEMBER"]}])
    slack.before = once(lambda request: request.data.get("cursor") == "30", lambda: LIMITED)
    team.catch_up.soon()
    until(lambda: team.catch_up.poll() or team.stored())
    assert (team.stored()[0], len(team.stored())) == (("message", "@U0SPOLA on Friday"), 44)
    assert len(slack.calls("conversations.history")) < 18
    with database.tx("acme") as tx:
        reaction, trace = triggers.latest(tx, 2)
    assert (reaction.kind, reaction.thread_id, team.after_gap()) == ("reaction", trace.thread_id, [])
