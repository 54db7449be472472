"""Keeps a short lease alive for as long as a slow call lasts, so that a dead holder is soon replaced."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from store.database import StoreDown
from store.tasks.sessions import LEASE_SECONDS


@contextlib.contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    over = threading.Event()

    def keep() -> None:
        while not over.wait(LEASE_SECONDS / 4):
            with contextlib.suppress(StoreDown):
                renew()

    keeper = threading.Thread(target=keep, daemon=True, name="renewal")
    keeper.start()
    try:
        yield
    finally:
        over.set()
        keeper.join()
