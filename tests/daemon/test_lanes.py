import threading
from functools import partial

from spola.daemon.roles.router import Lanes
from tests.world import Gate, until


def test_a_key_that_is_submitted_while_its_job_runs_gets_one_more_run():
    lanes, gate, runs = Lanes("test", 4), Gate(), []

    def job():
        runs.append("begun")
        gate.hold()
        runs.append("ended")

    lanes.submit("key", job)
    gate.reached()
    for _ in range(3):
        lanes.submit("key", job)
    gate.open()
    until(lambda: len(runs) >= 4)
    lanes.finish()
    assert runs == ["begun", "ended"] * 2


def test_a_backlog_that_hangs_holds_up_no_other_backlog_and_no_new_key():
    lanes, gate, runs, new = Lanes("test", 4), Gate(), {"slow": [], "quick": []}, threading.Event()

    def job(key):
        runs[key].append(key)
        if key == "slow" and len(runs[key]) > 1:
            gate.hold()
        return len(runs[key]) < 4

    lanes.submit("slow", partial(job, "slow"))
    gate.reached()
    lanes.submit("quick", partial(job, "quick"))
    lanes.submit("new", new.set)
    until(lambda: new.is_set() and len(runs["quick"]) == 4)
    assert len(runs["slow"]) == 2
    gate.open()
    until(lambda: len(runs["slow"]) == 4)
    lanes.finish()
