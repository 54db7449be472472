"""`spola up`: runs every role, or the named ones, in the foreground."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from config.errors import SpolaError
from config.load import Config
from spola.daemon.control_socket import ControlSocket
from spola.daemon.stores import open_stores


def up(read: Callable[[], Config], roles: Sequence[str], parent: int | None = None) -> None:
    """`read` loads the current settings. With `parent`, the daemon also stops when that process has ended."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    hangups: list[int] = []
    signal.signal(signal.SIGHUP, lambda number, _: hangups.append(number))
    config, terminal = read(), os.isatty(2)

    def is_abandoned() -> bool:
        """A terminal that closes also sends SIGHUP, and leaves the log nowhere to go."""
        return (terminal and not os.isatty(2)) or (parent is not None and os.getppid() != parent)

    with ExitStack() as stack:
        stores = stack.enter_context(open_stores(config, lazily=True))
        for role in roles:
            stack.enter_context(_role_lock(config.home, role))
        control = stack.enter_context(ControlSocket(config.home, roles[0]))
        if list(roles) != ["watchdog"]:
            stores.launch()

        from spola.daemon.parent import Parent  # Slow to import, so the signal handlers are installed first.

        Parent(stores, roles, read, control, hangups, is_abandoned).run()


@contextmanager
def _role_lock(home: Path, role: str) -> Iterator[None]:
    with (home / f"{role}.lock").open("w") as lock:
        deadline = time.monotonic() + 2  # The children of a daemon that was just killed take a moment to follow it.
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise SpolaError(f"Spola's {role} is already running for {home}") from None
                time.sleep(0.05)
        yield
