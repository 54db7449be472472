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
from store import sweep
from store.database import Database, StoreDown
from store.queue import Job, QueueDown, WorkQueue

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
        self._handed: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._tried: set[sweep.Abandoned] = set()

    def serve(self, lock_files: Sequence[Path]) -> None:
        """Until the lifecycle is over and the jobs in hand have ended. It outlasts Redis going away.

        A slot locks its lock_file, a file. After a reload it so waits for its predecessor, and no more run than are allowed.
        """
        hands = [threading.Lock() for _ in lock_files]
        for lock_file, busy in zip(lock_files, hands, strict=True):
            in_background("slot", partial(self._sit, lock_file, busy))
        self._lifecycle.run_until_stopping(self._take)
        for _ in lock_files:
            self._handed.put(None)
        for busy in hands:
            with busy:
                pass

    def _sit(self, lock_file: Path, busy: threading.Lock) -> None:
        with lock_file.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._free.release()
            while job := self._handed.get():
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
                self._handed.put(job)

    def _abandoned(self) -> Job | None:
        """A run that died goes before those that wait. Each goes first once, since its claim may be refused."""
        with contextlib.suppress(StoreDown):
            found = sweep.abandoned(self._database, self._workspaces)
            self._tried &= found
            for run in found - self._tried:
                self._tried.add(run)
                return run.workspace, run.id
        return None

    def _queued(self) -> Job | None:
        """None once the lifecycle is over."""
        over, told = self._lifecycle.stopping, False
        while not over.is_set():
            try:
                job, told = self._work.take(self._workspaces), False
                if job and over.is_set():
                    self._work.offer([job], first=True)
                elif job:
                    return job
            except QueueDown as error:
                if not told:
                    log.warning("the slots wait for Redis", error=error)
                told = True
                over.wait(0.25)
        return None
