"""The Redis queue that wakes Workers. It carries ids and nothing else, so losing it loses nothing.

RQ's queues and jobs, in JSON, but not its workers: the lease in PostgreSQL decides who runs, and for how long. So no
timeout, retry or registry of RQ's applies, and nothing calls the function that a job names.
"""

import contextlib
import secrets
from collections.abc import Iterator, Sequence

import redis
import rq
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, MovedError
from redis.retry import Retry
from rq.exceptions import DequeueTimeout

from config.errors import SpolaError

Job = tuple[str, str]  # A workspace, and the id of a Worker or a chore.

_WAIT_SECONDS = 20
_KEPT_SECONDS = 3600


class QueueDown(SpolaError):
    def __init__(self, message: str, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused  # It answered, so waiting for it is unlikely to help.


def connect(url: str, waits: bool = False) -> redis.Redis:
    """Only a connection that `waits` can be used to take jobs."""
    patience = 5 + (_WAIT_SECONDS if waits else 0)
    try:
        return redis.Redis.from_url(url, socket_connect_timeout=2, socket_timeout=patience, retry=Retry(NoBackoff(), 1))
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


class WorkQueue:
    def __init__(self, connection: redis.Redis) -> None:
        self._connection = connection
        self._queues: dict[str, rq.Queue] = {}
        self._last = ""
        self._has_worked = False

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            self._has_worked = False
            raise _explained(error) from error

    def _of(self, workspace: str) -> rq.Queue:
        if workspace not in self._queues:
            self._queues[workspace] = rq.Queue(f"spola-{workspace}", connection=self._connection, serializer="json")
        return self._queues[workspace]

    def offer(self, jobs: Sequence[Job], first: bool = False) -> None:
        """Queues each that is not queued yet. A second copy would only lose the claim."""
        with self._reaching():
            for workspace in dict.fromkeys(workspace for workspace, _ in jobs):
                queue = self._of(workspace)
                queued = {job_id.partition("-")[0] for job_id in queue.get_job_ids()}
                # RQ overwrites a job whose id is used again, and whoever took the earlier one deletes that id.
                fresh = [
                    queue.prepare_data(
                        "run", job, job_id=f"{job[1]}-{secrets.token_hex(4)}", ttl=_KEPT_SECONDS, at_front=first
                    )
                    for job in jobs
                    if job[0] == workspace and job[1] not in queued
                ]
                if fresh:
                    queue.enqueue_many(fresh)

    def take(self, workspaces: Sequence[str]) -> Job | None:
        """Waits a while for a job. The workspaces take turns, so that none can crowd out another."""
        turn = workspaces.index(self._last) + 1 if self._last in workspaces else 0
        named = {self._of(name).key: name for name in (*workspaces[turn:], *workspaces[:turn])}
        with self._reaching():
            try:
                key, job_id = (word.decode() for word in rq.Queue.lpop(list(named), _WAIT_SECONDS, self._connection))
            except DequeueTimeout:
                return None
            self._connection.delete(rq.job.Job.key_for(job_id))
        self._last = named[key]
        return self._last, job_id.partition("-")[0]

    def check(self) -> None:
        """A server can answer a ping and take no job. So this writes, and at first and after a failure it sends a job
        through a queue of its own."""
        name = f"check.{secrets.token_hex(4)}"
        trial = WorkQueue(self._connection)
        key = trial._of(name).key
        with self._reaching():
            self._connection.delete(key, *(f"{key}.{number}" for number in range(3)))  # Keys of several slots.
            if not self._has_worked:
                try:
                    trial.offer([(name, "check")])
                    trial.take([name])
                finally:
                    self._connection.delete(key, *map(rq.job.Job.key_for, trial._of(name).get_job_ids()))
                    self._connection.srem(rq.Queue.redis_queues_keys, key)
                self._has_worked = True
