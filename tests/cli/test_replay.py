"""`spola replay`, with a scripted model where one is needed."""

import json
import shutil

import pytest

from config.settings import Workspace
from memory import chat
from spola.control.explain import policy_replay
from tests.doubles.model import call, error

MESSAGES = [
    {"user": "U1", "text": "exports to parquet time out since the upgrade"},
    {"user": "U2", "subtype": "channel_join", "text": "<@U2> has joined the channel"},
    *({"user": "U3", "text": f"lunch option {number}"} for number in range(8)),
    {"user": "U2", "text": "one: which parquet version?"},
    {"user": "U1", "text": "thanks :tada:"},
    {"user": "U2", "text": "<@UBOT> fix it"},
    {"user": "UBOT", "text": "On it"},
    {"user": "U1", "text": None, "attachments": 3},
]


def stamp(index):
    return f"{1_800_000_000 + index * 20}.000100"


@pytest.fixture
def export(tmp_path):
    folder = tmp_path / "export"
    (folder / "feedback").mkdir(parents=True)
    names = {"U1": "one", "U2": "two", "U3": "three", "UBOT": "spola"}
    (folder / "users.json").write_text(json.dumps([{"id": key, "name": name} for key, name in names.items()]))
    (folder / "channels.json").write_text(json.dumps([{"id": "C1", "name": "feedback"}]))
    day = [{"type": "message", "ts": stamp(index), **message} for index, message in enumerate(MESSAGES)]
    (folder / "feedback/2027-01-15.json").write_text(json.dumps(day))
    return folder


def act_on(word):
    return lambda p: [
        call("triage", trigger=t.id, verdict="act" if word in t.text else "ignore", reason="r") for t in p.batch
    ]


def test_with_no_model_it_gives_codes_verdicts_and_the_context_and_needs_no_store(world, export):
    world.settings["store"] = {"database_url": "postgresql://nobody@127.0.0.1:1/none"}
    lines = world.json("replay", shutil.make_archive(export, "zip", export), "--no-model")
    assert [line["verdict"] for line in lines] == [
        "inferred",
        "dropped",
        *["inferred"] * 9,
        "dropped",
        "explicit",
        "dropped",
    ]
    assert [line["ts"] for line in lines] == [stamp(index) for index in range(14)]
    assert (lines[0]["context"], lines[10]["context"][0], len(lines[10]["context"])) == ([], stamp(0), 5)
    assert "would cost 10 calls" in world.run("replay", export, "--no-model")
    assert world.model.prompts == []
    assert "export" in world.run("replay", world.source, "--no-model", code=1)


def test_a_draft_rule_is_put_to_the_model_and_nothing_is_sent_or_stored(world, export):
    world.model.policy = act_on("time out")
    lines = world.json("replay", export, "--rule", "Look into timeouts.")
    assert [line["ts"] for line in lines if line["verdict"] == "inferred"] == [stamp(0)]
    assert "Look into timeouts." in world.model.prompts[0].system
    assert (world.slack.log, world.json("triggers", "list")) == ([], [])


def test_verdicts_that_were_paid_for_are_printed_when_the_model_fails_later(world, export):
    day = [{"type": "message", "ts": stamp(n), "user": "U1", "text": f"report {n} is broken"} for n in range(25)]
    (export / "feedback/2027-01-15.json").write_text(json.dumps(day))
    world.model.policy = lambda prompt: (
        error(401, "no such key") if "report 24" in prompt.news else act_on("broken")(prompt)
    )
    printed = world.run("replay", export, code=1)
    assert printed.count("the model policy says act") == 20 and "stopped at batch 2 of 2" in printed


def test_a_reply_has_its_thread_for_context_however_long_ago_that_began(export):
    day = [{"type": "message", "ts": stamp(n), "user": "U1", "text": f"line {n}"} for n in range(chat.WINDOW + 5)]
    day[-1]["thread_ts"] = day[0]["thread_ts"] = stamp(0)
    (export / "feedback/2027-01-15.json").write_text(json.dumps(day))
    told = []
    lines, _ = policy_replay.lines_of(export, Workspace(), None, told.append)
    assert (lines[-1].context[0].ts, told[-1]) == (stamp(0), "message 205 of 205")


def test_stored_triggers_show_what_would_change(world):
    world.model.policy = act_on("broken")
    world.start().say("search is broken")
    world.say("nice weather today")
    world.settle()
    assert [(line["before"], line["verdict"]) for line in world.json("replay")] == [
        ("dropped", "inferred"),
        ("dropped", "dropped"),
    ]
    assert (world.states(), world.slack.posts()) == ([], [])
