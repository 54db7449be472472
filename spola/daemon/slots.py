"""The slots of one process: a thread for each, and one that takes a job from the queue whenever a slot is free."""

import contextlib
import fcntl
import queue
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import structlog

from spola.daemon.shift import Shift, in_background
from store import sweep
from store.database import Database, StoreDown
from store.queue import Job, QueueDown, WorkQueue

log = structlog.get_logger()


class Slots:
    def __init__(
        self, database: Database, workspaces: Sequence[str], work: WorkQueue, run: Callable[[str, str], None], shift: Shift
    ) -> None:  # fmt: skip
        self._database, self._workspaces, self._work, self._run, self._shift = database, workspaces, work, run, shift
        self._free = threading.Semaphore(0)
        self._handed: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._tried: set[sweep.Abandoned] = set()

    def serve(self, seats: Sequence[Path]) -> None:
        """Until the shift is over and the jobs in hand have ended. It outlasts Redis going away.

        A slot locks its seat, a file. After a reload it so waits for its predecessor, and no more run than are allowed.
        """
        hands = [threading.Lock() for _ in seats]
        for seat, busy in zip(seats, hands, strict=True):
            in_background("slot", partial(self._sit, seat, busy))
        self._shift.until_over(self._take)
        for _ in seats:
            self._handed.put(None)
        for busy in hands:
            with busy:
                pass

    def _sit(self, seat: Path, busy: threading.Lock) -> None:
        with seat.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._free.release()
            while job := self._handed.get():
                with busy:
                    try:
                        if not self._shift.over.is_set():  # Else the sweep offers it again.
                            self._run(*job)
                    except Exception:
                        log.exception("a job failed; the sweep will find it again", job=job[1])
                self._free.release()

    def _take(self) -> None:
        behind = True  # Whether jobs may have piled up, since no slot here was free.
        while not self._shift.over.is_set():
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
        """None once the shift is over."""
        over, told = self._shift.over, False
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
