"""RQ's worker on a real Redis."""

import os
import signal
import threading

import pytest
import rq

from spola.daemon.embedded import Embedded
from store.coordination import queue


@pytest.fixture
def server(tmp_path):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with Embedded(tmp_path) as servers:
        servers.ensure_redis()
        with queue.connect(servers.redis_url) as connection:
            yield connection
    for number, handler in handlers.items():
        signal.signal(number, handler)


def serve_until(server, last, workspaces=("acme",), during=lambda job_id: None):
    done, stopping = [], threading.Event()

    def handle(_workspace, job_id):
        if job_id == last:
            stopping.set()
        during(job_id)
        done.append(job_id)

    queue.WorkQueue(server).serve(workspaces, handle, stopping)
    return done


def test_workspaces_take_turns_and_a_finished_job_leaves_nothing_in_redis(server):
    queue.WorkQueue(server).offer([("acme", "a1"), ("acme", "a2"), ("acme", "a3"), ("rival", "r1"), ("rival", "r2")])
    assert serve_until(server, "a3", ["acme", "rival"]) == ["a1", "r1", "a2", "r2", "a3"]
    assert server.keys("rq:job:*") + server.keys("rq:execution*") == []


def test_a_job_is_not_disturbed_by_signals_or_an_emptied_redis(server):
    def disturb(job_id):
        server.flushall()
        queue.WorkQueue(server).offer([("acme", f"after_{job_id}")])
        for _ in range(2):
            signal.raise_signal(signal.SIGTERM)

    queue.WorkQueue(server).offer([("acme", "first")])
    assert serve_until(server, "after_first", during=disturb) == ["first", "after_first"]


def test_a_signal_after_the_last_job_raises_nothing(server):
    queue.WorkQueue(server).offer([("acme", "only")])
    assert serve_until(server, "only") == ["only"]
    signal.raise_signal(signal.SIGTERM)


def test_a_job_that_names_another_function_is_dropped(server, tmp_path):
    rq.Queue("spola-acme", connection=server, serializer="json").enqueue(os.mkdir, str(tmp_path / "made"))
    queue.WorkQueue(server).offer([("acme", "ours")])
    assert (serve_until(server, "ours"), (tmp_path / "made").exists()) == (["ours"], False)
