"""The slots of one process: a thread for each, and one that takes a job from the queue whenever a slot is free."""

import contextlib
import fcntl
import queue
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import structlog

from spola.daemon.lifecycle import Lifecycle, in_background
from store.coordination import sweep
from store.coordination.queue import Job, QueueDown, WorkQueue
from store.database import Database, StoreDown

log = structlog.get_logger()


class Slots:
    def __init__(
        self, database: Database, workspaces: Sequence[str], work: WorkQueue, run: Callable[[str, str], None], lifecycle: Lifecycle
    ) -> None:  # fmt: skip
        self._database, self._workspaces, self._work, self._run, self._lifecycle = (
            database,
            workspaces,
            work,
            run,
            lifecycle,
        )
        self._free = threading.Semaphore(0)
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._tried: set[sweep.Abandoned] = set()

    def serve(self, lock_files: Sequence[Path]) -> None:
        """Runs until the process is told to stop and its current jobs have ended. It survives an outage of Redis.

        Each slot locks a file. After a reload it therefore waits for its predecessor, and the concurrency limit holds.
        """
        busy_locks = [threading.Lock() for _ in lock_files]
        for lock_file, busy in zip(lock_files, busy_locks, strict=True):
            in_background("slot", partial(self._run_slot, lock_file, busy))
        self._lifecycle.run_until_stopping(self._take)
        for _ in lock_files:
            self._jobs.put(None)
        for busy in busy_locks:
            with busy:
                pass

    def _run_slot(self, lock_file: Path, busy: threading.Lock) -> None:
        with lock_file.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._free.release()
            while job := self._jobs.get():
                with busy:
                    try:
                        if not self._lifecycle.stopping.is_set():  # Else the sweep offers it again.
                            self._run(*job)
                    except Exception:
                        log.exception("a job failed; the sweep will find it again", job=job[1])
                self._free.release()

    def _take(self) -> None:
        behind = True  # Whether jobs may have piled up, since no slot here was free.
        while not self._lifecycle.stopping.is_set():
            if not self._free.acquire(blocking=False):
                behind = self._free.acquire()
            job = self._abandoned() if behind else None
            behind = job is not None
            if job := job or self._queued():
                self._jobs.put(job)

    def _abandoned(self) -> Job | None:
        """An interrupted run comes before the queue, but only once, since its claim may be refused."""
        with contextlib.suppress(StoreDown):
            found = sweep.abandoned(self._database, self._workspaces)
            self._tried &= found
            for run in found - self._tried:
                self._tried.add(run)
                return run.workspace, run.id
        return None

    def _queued(self) -> Job | None:
        """Returns None once the process is told to stop."""
        stopping, warned = self._lifecycle.stopping, False
        while not stopping.is_set():
            try:
                job, warned = self._work.take(self._workspaces), False
                if job and stopping.is_set():
                    self._work.offer([job], first=True)
                elif job:
                    return job
            except QueueDown as error:
                if not warned:
                    log.warning("the slots wait for Redis", error=error)
                warned = True
                stopping.wait(0.25)
        return None
