"""Approvals for actions, against the running daemon and a scripted model."""

from tests.doubles.model import call, steps
from tests.world import DONE, until

SHIP = call("shell", command='cd . && env A=1 touch "shipped"; echo once >>log; cat log')


def card(world, number):
    sql = "select id from cards order by created_at offset :number"
    (card_id,) = until(lambda: world.sql(sql, number=number))
    return card_id


def test_a_marked_call_waits_for_a_person_and_runs_once_across_restarts(world):
    world.workspace["approvals"] = {"commands": ["touch"], "tools": ["write_*"], "not_requester": True}
    world.env["SPOLA_CRASH_POINTS"] = str(world.folder)
    world.model.worker = steps(
        [SHIP, call("shell", command="echo and then")],
        SHIP,
        call("write_file", path="log", content="overwritten"),
        call("shell", command="cat log"),
        DONE,
    )
    thread = world.start().mention("ship it")
    first = card(world, 0)
    assert f"command: {SHIP[1]['command']}" in world.json("cards", "show", first)["content"]
    world.posted(thread, f"approve {first}")
    world.say("Is that safe?", thread=thread)
    world.posted(thread, f"I will read this once `{first}`")
    world.mention(f"approve {first}", thread=thread)
    world.posted(thread, "someone else must approve")
    world.settle()
    assert (world.states(), len(world.model.asked("worker"))) == (["waiting"], 1)
    until(lambda: not world.running("bwrap"))

    # The same call again needs a card of its own. The daemon dies when it has run, before its result is stored.
    world.run("cards", "approve", first)
    second = card(world, 1)
    latest = world.model.asked("worker")[-1]
    assert (latest.results, "Is that safe?" in latest.news) == (
        ["once\n[exit code 0]", "and then\n[exit code 0]"],
        True,
    )
    (world.folder / "armed").write_text("before commit of result of shell")
    world.run("cards", "approve", second)
    until(lambda: world.daemon.poll() is not None)
    world.start()

    world.mention(f"reject {card(world, 2)}", thread=thread)
    world.posted(thread, "The total is fixed.")
    *_, interrupted, rejected, log = world.model.asked("worker")[-1].results
    assert ("outcome unknown" in interrupted, "rejected this call" in rejected) == (True, True)
    assert log == "once\nonce\n[exit code 0]"
    assert world.sql("select state from cards order by created_at") == ["approved", "approved", "rejected"]


def test_a_card_that_nobody_decides_expires_and_the_worker_goes_on(world):
    world.workspace["approvals"] = {"tools": ["shell"], "expiry": "500ms"}
    world.model.worker = steps(SHIP, DONE)
    world.posted(world.start().mention("ship it"), "The total is fixed.")
    assert "has expired" in world.model.asked("worker")[-1].results[0]
    assert "already expired" in world.run("cards", "approve", card(world, 0), code=1)
    assert list(world.home.glob("workers/acme/*/tree/shipped")) == []
