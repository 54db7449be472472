"""Loops whose rounds only look alike, and the healthy work that resembles them."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bench.watchdog_traces import START
from store.tasks.patrols import Counters, RecordedVerdict
from watchdog import escalation, signals
from watchdog.history import History, WorkerStatus
from watchdog.moves import Move

NAMES = ["ash", "birch", "cedar", "elm", "fir", "oak", "pine", "yew"]


def ran(command, output="", code=1, seconds=1):
    return Move(0, START, "shell", command, f"{output}\n[exit code {code}]", False, seconds, unsuccessful=code != 0)


def used(tool, given, result):
    return Move(0, START, tool, given, result, False, 1)


def played(cycle, rounds):
    moves, now = [], START
    for move in (move for n in range(rounds) for move in cycle(n, NAMES[n % len(NAMES)])):
        now += timedelta(seconds=move.seconds + 5)
        moves.append(replace(move, seq=len(moves) + 1, at=now))
    return moves


LOOPS = {
    "reworded": lambda n, name: [ran(f"{name} build", f"using {name}\n" * n + "error: no linker")],
    "exit 0": lambda n, name: [ran(f"curl api -H {name}", '{"error": "bad key"}', 0)],
    "made-up names": lambda n, name: [ran("deploy", f"job-{n}{name} failed in /var/folders/{name}")],
    "a name beside the error": lambda n, name: [ran("deploy", f"on runner {name}\nerror: no linker")],
    "a counter": lambda n, name: [ran("run", f"thread {n * 3} crashed")],
    "an echoed number": lambda n, name: [
        used("edit_file", f"limit = {n}0", "Edited a.py"),
        ran("check", f"failed: still waiting at {n}0", seconds=9),
    ],
    "numbered scripts": lambda n, name: [
        used("write_file", f"t{n}.py go()", f"Wrote t{n}.py"),
        ran(f"python t{n}.py", "NameError: go"),
    ],
    "other remedies": lambda n, name: [ran(f"rm -r {name}", "", 0), ran("build", "error: no linker")],
    "asides": lambda n, name: [ran("build", "error: no linker"), *[used("read_file", name, name)] * (n % 3)],
    "polling the dead": lambda n, name: [ran("sleep 9; job show", "state: failed", 0, 9)],
    "numbered items": lambda n, name: [ran(f"check --shard={n}", "error: forbidden")],
    "polling without a pause": lambda n, name: [ran("checks", "e2e pending", 8)],
    "one answer": lambda n, name: [ran(f"grep -e port -e {name} .", "app.ini: the port is set in here", 0)],
}

HEALTHY = {
    "fewer failures": lambda n, name: [ran("check | tail", f"Found {20 - n} errors", 0)],
    "more passes": lambda n, name: [ran("check", f"FAIL upload\n{n} passed")],
    "a falling number": lambda n, name: [ran("fit", f"error: residual {90 - n}.5 is too high")],
    "new errors": lambda n, name: [ran("run", f"error: no module {name}"), ran(f"add {name}", "", 0)],
    "bisect": lambda n, name: [ran("check", "FAIL"), ran("git bisect bad", f"now at {name}", 0)],
    "polling": lambda n, name: [ran("sleep 60", "", 0, 60), ran("curl db", "error: connection refused")],
    "polling a probe": lambda n, name: [ran("sleep 20; probe", "down", 2, 20)],
    "a command that waits": lambda n, name: [ran("jobs wait --timeout 60", "timed out", 1, 60)],
    "a known failure": lambda n, name: [used("write_file", name, f"Wrote {name}"), ran("check", "FAIL upload")],
    "edits to one file": lambda n, name: [used("edit_file", name, "Edited a.py"), ran("check", "0 errors", 0)],
    "pages": lambda n, name: [ran(f"fetch --page={n}", "ok", 0)],
}


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_in_disguise_is_worth_a_nudge_and_more_only_if_its_call_is_the_same(kind):
    assert signals.in_moves(played(LOOPS[kind], 2)) is None
    assert signals.in_moves(played(LOOPS[kind], 6))
    same_call = kind in ("made-up names", "a name beside the error", "a counter")
    assert signals.in_moves(played(LOOPS[kind], 8)).firm == same_call


@pytest.mark.parametrize("kind", HEALTHY)
def test_healthy_work_that_resembles_a_loop_gives_no_signal(kind):
    assert [n for n in range(9) if signals.in_moves(played(HEALTHY[kind], n))] == []


def test_a_slow_failure_is_told_of_at_its_second_round():
    assert not signals.in_moves(played(lambda n, name: [ran("build", "error", seconds=90)], 2)).firm


def test_a_flaky_test_that_fails_at_even_intervals_gives_no_signal():
    moves = played(lambda n, name: [ran("check", "FAIL" if n % 6 == 4 else "ok", int(n % 6 == 4), 6)], 12)
    assert signals.in_moves(moves) is None


def test_repeats_that_bring_fresh_timings_are_never_firm():
    assert not signals.in_moves(played(lambda n, name: [ran("check", f"ok in 1.{n}s", 0)], 50)).firm
    assert signals.in_moves(played(lambda n, name: [ran("check", "ok", 0)], 50)).firm


def test_a_nudge_for_reworded_calls_counts_once_they_settle_on_one():
    moves = played(lambda n, name: [ran(f"{name if n < 6 else 'make'} all", "error: no linker")], 18)

    def after(*nudged):
        remedies = [RecordedVerdict("code", "nudge", "", seq, landed=seq, at=moves[seq - 1].at) for seq in nudged]
        return escalation.by_code(
            WorkerStatus(History(moves[: nudged[-1] + 6]), Counters(steps=18, log_end=18), 100, remedies)
        )

    assert after(6).action == "restart"
