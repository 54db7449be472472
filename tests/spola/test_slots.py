"""More slots than processes."""

import signal
import threading

import pytest

from spola.daemon.embedded import Embedded
from spola.daemon.worker_part import share_out
from store import queue


@pytest.mark.parametrize(
    ("slots", "shares"), [(1, [1]), (20, [1] * 20), (21, [2] + [1] * 19), (100, [5] * 20), (104, [5] * 20 + [4])]
)
def test_slots_share_processes_only_beyond_twenty(slots, shares):
    assert share_out(slots) == shares


def test_the_slots_of_one_process_run_at_once_and_a_drain_waits_for_them_all(database, tmp_path):
    draining, together, returned, ended = threading.Event(), threading.Barrier(3), threading.Event(), []

    def run(_workspace, job_id):
        together.wait(40)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGTERM)
        elif not draining.wait(40) or returned.wait(1):  # It outlasts the main thread's job.
            return
        ended.append(job_id)

    before = signal.getsignal(signal.SIGTERM)
    with Embedded(tmp_path) as server:
        server.ensure_redis()
        with queue.connect(server.redis_url) as connection:
            queue.WorkQueue(connection).offer([("acme", name) for name in "abc"])
        try:
            queue.serve(server.redis_url, queue.Runs(database, ["acme"], run), draining, slots=3)
        finally:
            returned.set()
            signal.signal(signal.SIGTERM, before)
        assert sorted(ended) == ["a", "b", "c"]
