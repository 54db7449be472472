"""Keeps a run's lease alive, and tells the run when it must halt."""

import threading
import time
from typing import Self

from store import workspaces
from store.database import StoreDown
from store.tasks import inbox
from store.tasks.sessions import LEASE_SECONDS, Lease, LeaseLost

_BEAT_SECONDS = 1
_DRAIN_SECONDS = 5


class LeaseWatch:
    def __init__(self, lease: Lease, draining: threading.Event) -> None:
        self.halt = threading.Event()
        self.has_messages = False
        self.draining = draining
        self._lease = lease
        self._over = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, daemon=True, name="lease").start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._over.set()

    def _beat(self) -> None:
        """Halts the run when it is stopped or paused, when its lease cannot be kept, or when a drain has waited enough."""
        renewed = undrained = time.monotonic()
        while not self._over.wait(_BEAT_SECONDS):
            try:
                with self._lease.tx() as tx:
                    paused, self.has_messages = workspaces.is_paused(tx), inbox.has_due(tx, self._lease.session.id)
                renewed = time.monotonic()
            except LeaseLost:
                break
            except StoreDown:
                paused = False
            if not self.draining.is_set():
                undrained = time.monotonic()
            if paused or time.monotonic() - renewed > LEASE_SECONDS or time.monotonic() - undrained > _DRAIN_SECONDS:
                break
        self.halt.set()
