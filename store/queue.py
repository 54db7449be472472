"""The Redis queue that wakes Workers. It carries ids and nothing else, so losing it loses nothing."""

import contextlib
import contextvars
import logging
import secrets
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import FrameType

import redis
import rq
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.exceptions import StopRequested
from rq.job import Job
from rq.worker import DequeueStrategy

from config.errors import SpolaError
from store import sweep
from store.database import Database, StoreDown


def _name(workspace: str) -> str:
    """Each workspace has a queue, and a slot takes from them in turn, so that none can crowd out another."""
    return f"spola-{workspace}"


class QueueDown(SpolaError):
    pass


def connect(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_connect_timeout=2, socket_timeout=5, retry=Retry(NoBackoff(), 1))


def _enqueue(connection: redis.Redis, workspace: str, worker_id: str, first: bool = False) -> None:
    # RQ's timeout and retries are off: the lease in PostgreSQL decides who runs, and for how long.
    queue = rq.Queue(_name(workspace), connection=connection, serializer="json")
    job_id = f"{worker_id}-{secrets.token_hex(4)}"
    queue.enqueue_call("run", args=(workspace, worker_id), job_id=job_id, timeout=-1, ttl=3600, at_front=first)


class WorkQueue:
    def __init__(self, connection: redis.Redis) -> None:
        self._connection = connection

    def offer(self, workers: Sequence[tuple[str, str]]) -> None:
        """Queues each (workspace, Worker) that is not queued yet. A second copy would only lose the claim."""
        try:
            for workspace in dict.fromkeys(workspace for workspace, _ in workers):
                queue = rq.Queue(_name(workspace), connection=self._connection, serializer="json")
                queued = {job_id.partition("-")[0] for job_id in queue.get_job_ids()}
                for worker_id in (item for theirs, item in workers if theirs == workspace and item not in queued):
                    _enqueue(self._connection, workspace, worker_id)
        except redis.RedisError as error:
            raise QueueDown(f"Redis is not available: {error}") from error

    def check(self) -> None:
        try:
            self._connection.ping()
        except redis.RedisError as error:
            raise QueueDown(f"Redis is not available: {error}") from error


@dataclass(frozen=True)
class Runs:
    database: Database
    workspaces: Sequence[str]
    run: Callable[[str, str], None]  # Takes a workspace, and the id of a Worker or a chore.


def serve(url: str, run: Runs, draining: threading.Event, slots: int = 1) -> None:
    """Calls `run` for each job, so many at a time, until SIGTERM. It outlasts Redis going away."""
    others = [_Beside(url, run, draining) for _ in range(slots - 1)]
    _serve(url, run, draining)
    signal.signal(signal.SIGTERM, lambda *_: None)  # A service manager and the parent each send one.
    for other in others:
        other.finish()


def _serve(url: str, run: Runs, draining: threading.Event) -> None:
    while not draining.is_set():
        with contextlib.suppress(redis.RedisError, StopRequested):
            slot = _Slot(redis.Redis.from_url(url, socket_connect_timeout=2), run, draining)
            slot.work(logging_level="WARNING", dequeue_strategy=DequeueStrategy.ROUND_ROBIN)
        with contextlib.suppress(StopRequested):
            draining.wait(0.5)


class _Beside:
    """A further slot, on a thread. No signal can end its wait for a job, so only a job in hand is waited for."""

    def __init__(self, url: str, run: Runs, draining: threading.Event) -> None:
        self._run, self._busy = run.run, threading.Lock()
        arguments = (_serve, url, replace(run, run=self._take), draining)
        threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True, name="slot").start()

    def _take(self, workspace: str, job_id: str) -> None:
        with self._busy:
            self._run(workspace, job_id)

    def finish(self) -> None:
        """A job that it takes from now on never starts, and the sweep offers it again."""
        self._busy.acquire()


def _in_one_line(record: logging.LogRecord) -> bool:
    """RQ logs a lost Redis as a crash, unless it was waiting for a job. Here it is an outage, which `serve` sits out."""
    if record.exc_info and isinstance(error := record.exc_info[1], redis.RedisError):
        record.msg, record.args, record.exc_info = "Redis is not available: %s", (error,), None
    return True


class _Slot(rq.SimpleWorker):
    """Takes one job at a time, in this process. It calls `run` alone, whatever function a job in Redis names."""

    max_connection_wait_time = 1

    def __init__(self, connection: redis.Redis, run: Runs, draining: threading.Event) -> None:
        super().__init__(
            [_name(name) for name in run.workspaces],
            connection=connection,
            serializer="json",
            log_job_description=False,
        )
        self._run, self._draining, self._busy = run, draining, False
        self.log.addFilter(_in_one_line)
        self._hastened: set[sweep.Abandoned] = set()

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, rq.Queue] | None:
        """A run that died goes before those that wait. Each goes first once, since its claim may be refused."""
        with self._undisturbed(), contextlib.suppress(StoreDown):
            abandoned = sweep.abandoned(self._run.database, self._run.workspaces)
            for run in abandoned - self._hastened:
                _enqueue(self.connection, run.workspace, run.id, first=True)
            self._hastened = abandoned
        if self._draining.is_set():
            raise StopRequested
        return super().dequeue_job_and_maintain_ttl(timeout, max_idle_time)

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        with self._undisturbed():
            job.delete()
            self._run.run(*job.args)

    @contextlib.contextmanager
    def _undisturbed(self) -> Iterator[None]:
        """SIGTERM raises nothing in here, where it could strike in the middle of a query."""
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    def subscribe(self) -> None:
        """Spola sends no commands through Redis, so no thread listens for them."""

    def _install_signal_handlers(self) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._drain)

    def _drain(self, _signal: int, _frame: FrameType | None) -> None:
        self._draining.set()
        self._stop_requested = True
        if not self._busy:
            raise StopRequested
