import threading
from functools import partial

from spola.daemon.lanes import Lanes
from tests.world import Gate, until


def test_a_key_that_is_poked_while_its_job_runs_gets_one_more_run():
    lanes, gate, runs = Lanes("test", 4), Gate(), []

    def job():
        runs.append("begun")
        gate.hold()
        runs.append("ended")

    lanes.poke("key", job)
    gate.reached()
    for _ in range(3):
        lanes.poke("key", job)
    gate.open()
    until(lambda: len(runs) >= 4)
    lanes.finish()
    assert runs == ["begun", "ended"] * 2


def test_backlogs_share_one_thread_and_hold_up_no_new_key():
    lanes, gate, threads, new = Lanes("test", 4), Gate(), {"a": [], "b": []}, threading.Event()

    def job(seen):
        seen.append(threading.get_ident())
        if len(seen) > 1:
            gate.hold()
        return len(seen) < 4

    for key, seen in threads.items():
        lanes.poke(key, partial(job, seen))
    gate.reached()
    lanes.poke("c", new.set)
    assert new.wait(40)
    gate.open()
    until(lambda: all(len(seen) == 4 for seen in threads.values()))
    lanes.finish()
    assert len({thread for seen in threads.values() for thread in seen[1:]}) == 1
