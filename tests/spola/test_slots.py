"""Slots, on a real Redis."""

import queue as channels
import threading

import pytest

from spola.daemon.embedded import Embedded
from spola.daemon.lifecycle import Lifecycle
from spola.daemon.slots import Slots
from spola.daemon.worker_process import share_out
from store.coordination import queue
from tests.world import until


@pytest.mark.parametrize(
    ("slots", "shares"), [(1, [1]), (2, [1, 1]), (5, [3, 2]), (20, [5] * 4), (21, [5, 4, 4, 4, 4])]
)
def test_up_to_five_slots_share_one_of_at_least_two_processes(slots, shares):
    assert [len(numbers) for numbers in share_out(slots)] == shares
    assert sorted(number for numbers in share_out(slots) for number in numbers) == list(range(slots))


@pytest.fixture
def work(tmp_path):
    with Embedded(tmp_path) as server:
        server.ensure_redis()
        with queue.connect(server.redis_url, waits=True) as connection:
            yield queue.WorkQueue(connection)


def test_workspaces_take_turns(work):
    work.offer([("acme", "a1"), ("acme", "a2"), ("acme", "a3"), ("rival", "r1"), ("rival", "r2")])
    assert [work.take(["acme", "rival"])[1] for _ in range(5)] == ["a1", "r1", "a2", "r2", "a3"]


def test_retiring_slots_finish_their_jobs_and_each_successor_waits_for_its_lock(database, work, tmp_path):
    gates, begun = {name: threading.Event() for name in "abcd"}, channels.SimpleQueue()

    def generation(name):
        def run(_workspace, job_id):
            begun.put((name, job_id))
            gates[job_id].wait(40)
            if job_id == "c":
                raise RuntimeError("a fault of one job")

        lifecycle, lock_files = Lifecycle(), [tmp_path / f"{number}.lock" for number in range(3)]
        thread = threading.Thread(
            target=Slots(database, ["acme"], work, run, lifecycle).serve, args=[lock_files], daemon=True
        )
        thread.start()
        return lifecycle, thread

    old, serving = generation("old")
    work.offer([("acme", "a"), ("acme", "b")])
    assert {begun.get(timeout=40) for _ in "ab"} == {("old", "a"), ("old", "b")}
    new, _ = generation("new")
    old.stopping.set()
    work.offer([("acme", "c")])
    assert begun.get(timeout=40) == ("new", "c")

    work.offer([("acme", "d")])
    with pytest.raises(channels.Empty):
        begun.get(timeout=0.3)
    gates["c"].set()
    assert (begun.get(timeout=40), serving.is_alive()) == (("new", "d"), True)
    for gate in gates.values():
        gate.set()
    until(lambda: not serving.is_alive())
    new.stopping.set()
