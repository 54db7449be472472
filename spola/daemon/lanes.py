"""Runs jobs on threads: in parallel across keys, one at a time for each."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

import structlog

from store.database import StoreDown
from store.sessions import LeaseLost

log = structlog.get_logger()


class Lanes:
    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._lock = threading.Lock()
        self._finished = False
        self._again: dict[Hashable, bool] = {}
        self._pool.submit(int)  # So that the first job finds a thread waiting.

    def poke(self, key: Hashable, job: Callable[[], None]) -> None:
        """If the key's job is running, it runs once more afterwards, so that no work is missed."""
        with self._lock:
            running = key in self._again
            self._again[key] = running
        if not running:
            self._pool.submit(self._run, key, job)

    def _run(self, key: Hashable, job: Callable[[], None]) -> None:
        while True:
            try:
                job()
            except (StoreDown, LeaseLost) as error:
                log.warning("a job was cut short; the sweep will find it again", job=str(key), error=error)
            except Exception:
                log.exception("a job failed; the sweep will find it again", job=str(key))
            with self._lock:
                if self._finished or not self._again[key]:
                    del self._again[key]
                    return
                self._again[key] = False

    def finish(self) -> None:
        """Waits for the jobs that have begun."""
        self._finished = True
        self._pool.shutdown(cancel_futures=True)
