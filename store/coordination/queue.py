"""The RQ queues, one for each workspace. A job carries ids and nothing else, so emptying Redis loses nothing.

The lease in PostgreSQL decides who runs and for how long, so jobs have no timeout and RQ never retries them.
"""

import contextlib
import secrets
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import redis
import rq
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, MovedError
from redis.retry import Retry
from rq.exceptions import StopRequested
from rq.job import Job
from rq.worker import DequeueStrategy, WorkerStatus

from config.errors import SpolaError

JobHandler = Callable[[str, str], None]  # Takes a workspace, and the id of a Worker or of a background job.

_JOB_OPTIONS: dict[str, Any] = {"timeout": -1, "ttl": 3600, "result_ttl": 0, "failure_ttl": 60}
_handler: ContextVar[JobHandler] = ContextVar("handler")


def perform(workspace: str, job_id: str) -> None:
    """The function that every job names."""
    _handler.get()(workspace, job_id)


class QueueDown(SpolaError):
    def __init__(self, message: str, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused  # Redis answered, so waiting for it is unlikely to help.


def connect(url: str) -> redis.Redis:
    try:
        return redis.Redis.from_url(url, socket_connect_timeout=2, socket_timeout=5, retry=Retry(NoBackoff(), 1))
    except ValueError as error:
        raise QueueDown(f"store.redis_url cannot be read: {error}", refused=True) from None


def _explained(error: redis.RedisError) -> QueueDown:
    if isinstance(error, ClusterCrossSlotError | ClusterDownError | MovedError):
        why = "it runs in cluster mode, which refuses the queue's commands. Give store.redis_url a server without it"
    elif isinstance(error, redis.ReadOnlyError):
        why = "it is a read-only replica. Point store.redis_url at the primary"
    elif isinstance(error, redis.AuthenticationError):
        why = f"it refuses the user or the password in store.redis_url: {error}"
    elif isinstance(error, redis.ResponseError):
        why = f"it refuses the queue's commands: {error}"
    else:
        return QueueDown(f"Redis is not available: {error}")
    return QueueDown(f"Redis cannot be used: {why}", refused=True)


class _QueueWorker(rq.SimpleWorker):
    """Performs one job at a time in its own process, until `stopping` is set."""

    max_connection_wait_time = 2

    def __init__(self, queues: list[rq.Queue], stopping: threading.Event) -> None:
        super().__init__(queues, serializer="json", worker_ttl=35)  # A Redis that hangs is then noticed in 30 s.
        self._stopping, self._has_ended = stopping, False

    def request_stop(self, signum: int, frame: object) -> None:
        """RQ's own signal handler calls Redis and may raise, which would break into a run.

        The handler stays installed after the worker has ended, and must then do nothing.
        """
        if self._stopping.is_set() and not self._has_ended and self.get_state() != WorkerStatus.BUSY:
            raise StopRequested

    def teardown(self) -> None:
        self._has_ended = True
        super().teardown()  # type: ignore[no-untyped-call]

    def check_for_suspension(self, burst: bool) -> None:
        """RQ calls this before it waits for each job."""
        if self._stopping.is_set():
            raise StopRequested

    def subscribe(self) -> None:
        """Takes no commands through Redis, so its user needs no access to channels."""

    def get_heartbeat_ttl(self, job: Job, working_time: float = 0) -> int:
        """Otherwise RQ would report a run as abandoned after seven minutes."""
        return 24 * 3600

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        if job.func_name == f"{__name__}.{perform.__name__}":
            super().execute_job(job, queue)
        else:
            job.delete()


class WorkQueue:
    def __init__(self, connection: redis.Redis) -> None:
        self._connection = connection
        self._has_worked = False

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            self._has_worked = False
            raise _explained(error) from error

    def _queue(self, workspace: str) -> rq.Queue:
        return rq.Queue(f"spola-{workspace}", connection=self._connection, serializer="json")

    def offer(self, jobs: Sequence[tuple[str, str]]) -> None:
        """Queues each (workspace, id) that is not queued yet. A second copy would only lose the claim."""
        with self._translating_errors():
            for workspace in {workspace for workspace, _ in jobs}:
                queue = self._queue(workspace)
                queued = {job_id.partition("-")[0] for job_id in queue.get_job_ids()}
                # The suffix keeps a job apart from that of the same Worker's earlier run, which may not have ended.
                queue.enqueue_many(
                    queue.prepare_data(perform, job, job_id=f"{job[1]}-{secrets.token_hex(4)}", **_JOB_OPTIONS)
                    for job in jobs
                    if job[0] == workspace and job[1] not in queued
                )

    def serve(self, workspaces: Sequence[str], handler: JobHandler, stopping: threading.Event) -> None:
        """Handles jobs on the main thread until `stopping` is set. Workspaces take turns, and outages are waited out."""

        def interrupt_the_wait() -> None:
            stopping.wait()
            signal.pthread_kill(main_thread, signal.SIGINT)

        _handler.set(handler)
        main_thread, queues = threading.get_ident(), list(map(self._queue, workspaces))
        interrupter = threading.Thread(target=interrupt_the_wait, daemon=True)
        interrupter.start()
        with contextlib.suppress(StopRequested):
            while not stopping.is_set():
                # The heartbeat reports trouble with Redis, and RQ's own log would add a traceback for each job.
                with contextlib.suppress(redis.RedisError):
                    worker = _QueueWorker(queues, stopping)
                    worker.work(logging_level="CRITICAL", dequeue_strategy=DequeueStrategy.ROUND_ROBIN)
                stopping.wait(0.5)
            interrupter.join()

    def check(self) -> None:
        """A server can answer a ping and take no job. So this writes, and at first and after a failure it tries a job."""
        queues = [self._queue(f"check.{secrets.token_hex(4)}") for _ in range(4)]
        with self._translating_errors():
            self._connection.delete(*(queue.key for queue in queues))  # A cluster refuses several keys at once.
            if not self._has_worked:
                # RQ waits on one queue with another command than on several.
                self._try_a_job(queues[:1])
                self._try_a_job(queues)
                self._has_worked = True

    def _try_a_job(self, queues: list[rq.Queue]) -> None:
        job = queues[0].enqueue_call(perform, **_JOB_OPTIONS)
        try:
            rq.Queue.dequeue_any(queues, 1, self._connection, serializer="json")
        finally:
            job.delete()
            queues[0].intermediate_queue.remove(job.id)
            queues[0].delete(delete_jobs=False)
