"""The Redis queue that wakes Workers. It carries ids and nothing else, so losing it loses nothing."""

import contextlib
import secrets
import signal
import threading
from collections.abc import Callable, Sequence
from types import FrameType

import redis
import rq
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.exceptions import StopRequested
from rq.job import Job

from config.errors import SpolaError

_NAME = "spola-workers"


class QueueDown(SpolaError):
    pass


def connect(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_connect_timeout=2, socket_timeout=5, retry=Retry(NoBackoff(), 1))


class WorkQueue:
    def __init__(self, connection: redis.Redis) -> None:
        self._queue = rq.Queue(_NAME, connection=connection, serializer="json")

    def offer(self, workers: Sequence[tuple[str, str]]) -> None:
        """Queues each (workspace, Worker) that is not queued yet. A second copy would only lose the claim."""
        try:
            queued = {job_id.partition("-")[0] for job_id in self._queue.get_job_ids()}
            for workspace, worker_id in workers:
                if worker_id not in queued:
                    # RQ's timeout and retries are off: the lease in PostgreSQL decides who runs, and for how long.
                    job_id = f"{worker_id}-{secrets.token_hex(4)}"
                    self._queue.enqueue_call("run", args=(workspace, worker_id), job_id=job_id, timeout=-1, ttl=3600)
        except redis.RedisError as error:
            raise QueueDown(f"Redis is not available: {error}") from error

    def check(self) -> None:
        try:
            self._queue.connection.ping()
        except redis.RedisError as error:
            raise QueueDown(f"Redis is not available: {error}") from error


def serve(url: str, run: Callable[[str, str], None], draining: threading.Event) -> None:
    """Calls `run(workspace, worker)` for each job, until SIGTERM. It outlasts Redis going away."""
    while not draining.is_set():
        with contextlib.suppress(redis.RedisError, StopRequested):
            _Slot(redis.Redis.from_url(url, socket_connect_timeout=2), run, draining).work(logging_level="WARNING")
        with contextlib.suppress(StopRequested):
            draining.wait(0.5)


class _Slot(rq.SimpleWorker):
    """Takes one job at a time, in this process. It calls `run` alone, whatever function a job in Redis names."""

    max_connection_wait_time = 1

    def __init__(self, connection: redis.Redis, run: Callable[[str, str], None], draining: threading.Event) -> None:
        super().__init__([_NAME], connection=connection, serializer="json", log_job_description=False)
        self._run, self._draining, self._busy = run, draining, False

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        self._busy = True
        try:
            job.delete()
            self._run(*job.args)
        finally:
            self._busy = False

    def subscribe(self) -> None:
        """Spola sends no commands through Redis, so no thread listens for them."""

    def _install_signal_handlers(self) -> None:
        signal.signal(signal.SIGTERM, self._drain)

    def _drain(self, _signal: int, _frame: FrameType | None) -> None:
        self._draining.set()
        self._stop_requested = True
        if not self._busy:
            raise StopRequested
