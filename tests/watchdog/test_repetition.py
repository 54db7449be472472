"""A loop that goes on after a nudge is stopped, whatever varies in it. Healthy work that resembles it is not."""

import base64
import random
from dataclasses import asdict
from datetime import timedelta

import pytest

from bench.watchdog_traces import START
from store.tasks.patrols import Counters, RecordedVerdict
from tests.watchdog.test_similar_moves import HEALTHY, played, ran, used
from watchdog import escalation
from watchdog.history import History, WorkerStatus

MISSING = "cat: missing.cfg: No such file or directory"
NOWHERE = ran("ls nowhere", "ls: cannot access 'nowhere': No such file or directory", 2)


def number(n):
    return random.Random(n).randrange(10**9)


def letters(n):
    return "".join(random.Random(n).choices("ghijklmnop", k=8))


LOOPS = {
    "nanoseconds": lambda n, _: [ran("date +%N; cat missing.cfg", f"{number(n):09}\n{MISSING}"), NOWHERE],
    "exit 0": lambda n, _: [ran("cat missing.cfg; echo $RANDOM", f"{MISSING}\n{number(n)}", 0)],
    "noise alone": lambda n, _: [ran("date +%N; false", f"{number(n)}")],
    "noise in a step of its own": lambda n, _: [ran("./id", f"{number(n)}", 0), NOWHERE],
    "a counter": lambda n, _: [ran("echo >>~/n; wc -l <~/n; ./go", f"{n}\nrun {n}: no licence")],
    "a growing log": lambda n, _: [ran("./go; cat log", "".join(f"{i} error: no licence\n" for i in range(n + 1)))],
    "ids of letters": lambda n, _: [ran("deploy", f"error: request {letters(n)} was denied")],
    "base64": lambda n, _: [ran("deploy", f"{base64.b64encode(random.Random(n).randbytes(18)).decode()}\n{MISSING}")],
    "a counter in the call": lambda n, _: [ran(f"cat try-{n}.cfg", f"cat: try-{n}.cfg: No such file"), NOWHERE],
    "an id in the call": lambda n, _: [ran(f"echo {letters(n)}; cat missing.cfg # {n}", f"{letters(n)}\n{MISSING}")],
    "six steps": lambda n, _: [ran(f"make {step}", f"{number(n)} error in {step}") for step in "abcdef"],
    "any order": lambda n, _: [ran(f"make {random.Random(n).choice('ab')}", f"{number(n)} error: no linker")],
    "one edit again": lambda n, _: [used("write_file", "a.py x", "Wrote a.py."), ran("check", f"job {n} failed")],
    "slow": lambda n, _: [ran("build", f"worker {number(n)}: error: no linker", seconds=25)],
    "a code like a count": lambda n, _: [ran("./go", f"request failed: {number(n)}"), NOWHERE],
    "a share that jumps about": lambda n, _: [ran("load; ./go", f"cpu {number(n) % 100}%\n{MISSING}"), NOWHERE],
    "an id and a change": lambda n, _: [ran("rm -f out; mktemp -u XXXXXXXX; ./go", f"{letters(n)}\n{MISSING}")],
    "progress reports": lambda n, _: [
        ran("date +%N; cat missing.cfg", f"{number(n):09}\n{MISSING}"),
        used("report", f"progress Trying {letters(n)}", "Noted."),
    ],
    "no failure": lambda n, _: [ran("date +%N; git status", f"{number(n)}\nnothing to commit", 0)],
}
WORK = HEALTHY | {
    "polling with times": lambda n, _: [ran("sleep 5; date +%N; cat done", f"{number(n)}\n{MISSING}", seconds=5)],
    "a build that says so": lambda n, _: [ran("ci status", f"build {number(n)} is still running")],
    "a rising count": lambda n, _: [ran("date +%N; cat progress", f"{number(n)}\nstep {n}", 0)],
    "a rising share": lambda n, _: [ran("./status", f"error: not finished, {n}%")],
    "a share for each stage": lambda n, _: [ran("./status", f"error: not finished, {n % 20 * 5}%")],
    "new edits": lambda n, _: [used("edit_file", f"limit = {n}", "Edited a.py"), ran("check", f"FAIL at {number(n)}")],
    "edits by command": lambda n, _: [ran(f"echo 'x = {n}' >>a.py; check", "FAIL upload")],
    "numbered work": lambda n, _: [ran(f"convert {n}.png", "ok", 0), ran("check", "FAIL upload")],
    "numbered searches": lambda n, _: [ran(f"grep TODO part{n}.py")],
    "a rebase": lambda n, _: [ran("git rebase --continue", f"error: could not apply {number(n)} {letters(n)}")],
    "a flaky test": lambda n, _: [ran("check", *(("FAIL", 1) if number(n) % 5 == 0 else (f"ok in 1.{n}s", 0)))],
}


def patrols(cycle):
    """What each patrol does, a minute apart, to a Worker that goes on whatever it is told."""
    moves, remedies, actions = played(cycle, 60), [], []
    for now in (START + timedelta(minutes=minute) for minute in range(1, 8)):
        seen = [move for move in moves if move.at <= now]
        verdict = escalation.by_code(
            WorkerStatus(History(seen), Counters(steps=len(seen), log_end=len(seen)), 1000, remedies)
        )
        actions.append(verdict and verdict.action)
        if verdict:
            remedies.append(RecordedVerdict(**asdict(verdict), landed=len(seen), at=now))
            if verdict.action == "escalate":
                break
    return actions


@pytest.mark.parametrize("kind", LOOPS)
def test_d13_a_loop_is_stopped_within_two_patrols_of_its_nudge(kind):
    actions = patrols(LOOPS[kind])
    assert "escalate" in actions[actions.index("nudge") :][:3]


@pytest.mark.parametrize("kind", WORK)
def test_d13_healthy_work_is_not_stopped(kind):
    cycle = WORK[kind]
    rounds = 18 if kind == "fewer failures" else 60
    assert set(patrols(lambda n, name: cycle(n, letters(n)) if n < rounds else [])) <= {None, "nudge"}
