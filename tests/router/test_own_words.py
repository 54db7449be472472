"""The Router's words never reach a Worker whose space more people can see. The model is scripted, and indiscreet."""

import re

import pytest

from tests.doubles.model import call, steps
from tests.repos import git
from tests.world import DONE, FIX, PUBLISH, until

CANARY = "CANARY-5"


def indiscreet(prompt):
    moves = []
    for t in prompt.batch:
        if "weekly" in t.text and 'via="slack"' in t.facts:
            moves.append(call("schedule", trigger=t.id, action="task", when="0 9 * * 1", text=f"Tidy, see {CANARY}"))
        elif "go on" in t.text:
            moves.append(call("message_worker", trigger=t.id, worker=prompt.worker(), text=f"Mind {CANARY}."))
        elif "any news" not in t.text:
            moves.append(call("start_worker", trigger=t.id, title=f"Fix {CANARY}", brief=f"As in {CANARY}."))
        moves.append(call("reply", trigger=t.id, text=f"This is like {CANARY}."))
    return moves


def look_around(prompt):
    known = sorted(set(re.findall(r"\b(?:wrk|thr|trg)_[a-z0-9]+", prompt.text)))
    return [*(call("recall", id=found) for found in known), call("recall", query="tidy")]


@pytest.mark.parametrize(("private", "channel"), [(False, "C0GENERAL"), (True, "D0MEMBER")])
def test_d1_the_worker_gets_the_requesters_own_messages(world, private, channel):
    world.github.private = private
    world.model.router = indiscreet
    ask = call("report", status="waiting", text="May I?")
    world.model.worker = steps(ask, look_around, look_around, FIX, PUBLISH, DONE)
    thread = world.start().mention("any news?", channel=channel)
    world.posted(thread, CANARY)
    world.mention("the total is wrong", thread=thread, channel=channel)
    world.settle()
    world.mention("go on", thread=thread, channel=channel)
    world.settle()
    world.model.worker = steps(look_around, look_around, DONE)
    world.mention("a second task", thread=thread, channel=channel)
    world.settle()
    second_task = world.model.asked("worker")[-3].text
    world.mention("prune the imports weekly", channel=channel)
    world.run("schedules", "run", until(lambda: world.sql("select id from schedules"))[0])
    until(lambda: world.states() == ["done"] * 3)

    seen = "\n".join(prompt.text for prompt in world.model.asked("worker"))
    assert [words in seen for words in ("the total is wrong", "go on", "prune the imports")] == [True] * 3
    (branch,) = world.github.branches()
    assert "canary" not in "\n".join([seen, branch, git(world.github.remote, "log", branch)]).lower()
    assert "The total is fixed." in second_task

    if private:
        world.mention("the same, asked in the open")
        until(lambda: len(world.states()) == 4)
        until(lambda: f"As in {CANARY}." in world.model.asked("worker")[-1].text)
