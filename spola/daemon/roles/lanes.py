"""Runs jobs on threads: in parallel across keys, one at a time for each."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

import structlog

from store.database import StoreDown
from store.tasks.sessions import LeaseLost

log = structlog.get_logger()

Job = Callable[[], bool | None]  # Returns True if its key has more work waiting.
# A job that takes longer is probably waiting for a service, so the next one starts beside it.
_TURN_SECONDS = 0.2


class Lanes:
    """Keys with a backlog take turns, so that a flood leaves a core for whatever is new."""

    def __init__(self, name: str, threads: int) -> None:
        self._pool, self._backlog = ThreadPoolExecutor(threads, name), ThreadPoolExecutor(threads, f"{name} backlog")
        self._turn = threading.Lock()
        self._lock = threading.Lock()
        self._finished = False
        self._again: dict[Hashable, bool] = {}

    def submit(self, key: Hashable, job: Job) -> None:
        """If the key's job is running, it runs once more afterwards, so that no work is missed."""
        with self._lock:
            if key in self._again:
                self._again[key] = True
            else:
                self._start(self._pool, key, job)

    def _start(self, pool: ThreadPoolExecutor, key: Hashable, job: Job) -> None:
        if not self._finished:
            self._again[key] = False
            pool.submit(self._run_in_turn if pool is self._backlog else self._run, key, job)

    def _run_in_turn(self, key: Hashable, job: Job) -> None:
        has_turn = self._turn.acquire(timeout=_TURN_SECONDS)
        try:
            self._run(key, job)
        finally:
            if has_turn:
                self._turn.release()

    def _run(self, key: Hashable, job: Job) -> None:
        behind = None
        try:
            behind = job()
        except (StoreDown, LeaseLost) as error:
            log.warning("a job was cut short; the sweep will find it again", job=str(key), error=error)
        except Exception:
            log.exception("a job failed; the sweep will find it again", job=str(key))
        with self._lock:
            if self._again.pop(key) or behind:
                self._start(self._backlog if behind else self._pool, key, job)

    def finish(self) -> None:
        """Waits for the jobs that have begun."""
        with self._lock:
            self._finished = True
        for pool in (self._pool, self._backlog):
            pool.shutdown(cancel_futures=True)
