"""Commits the events that arrive together in one transaction, so that a burst shares its statements and its fsync."""

import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from store.database import Database, StoreDown
from store.intake import triggers
from store.intake.triggers import Arrival

_Waiting = tuple[Arrival, Future[None]]


class Intake:
    """No event waits for company: a batch is whatever came while the last one was being committed."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._database, self._workspace = database, workspace
        self._waiting: queue.SimpleQueue[_Waiting] = queue.SimpleQueue()
        threading.Thread(target=self._write, daemon=True, name="intake").start()

    def record(self, arrival: Arrival) -> Future[None]:
        """The future ends after the commit, or with the error that kept this event out."""
        stored: Future[None] = Future()
        stored.set_running_or_notify_cancel()  # It is stored even if its sender hangs up.
        self._waiting.put((arrival, stored))
        return stored

    def _write(self) -> None:
        while True:
            first = self._waiting.get()
            self._flush([first, *(self._waiting.get() for _ in range(self._waiting.qsize()))])

    def _flush(self, batch: Sequence[_Waiting]) -> None:
        if len(batch) > 1 and self._commit(batch) is None:
            return
        # Each is tried alone, so that a bad one takes no other with it. An outage is waited for only once.
        error = None
        for waiting in batch:
            if not isinstance(error, StoreDown):
                error = self._commit([waiting])
            if error:
                waiting[1].set_exception(error)

    def _commit(self, batch: Sequence[_Waiting]) -> Exception | None:
        try:
            with self._database.tx(self._workspace) as tx:
                triggers.record_all(tx, [arrival for arrival, _ in batch])
        except Exception as error:  # noqa: BLE001 - raised again in the thread that waits
            return error
        for _, stored in batch:
            stored.set_result(None)
        return None
