"""`spola up`: everything, or the named roles, in the foreground. It starts the servers first, and imports meanwhile."""

import fcntl
import gc
import importlib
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

# Libraries that load a large optional dependency if they find it, for a feature that Spola does not use.
_EXTRAS = {"structlog": "rich", "httpx": "httpx._main", "redis": "opentelemetry"}


def up(read: Callable[[], Config], roles: Sequence[str], parent: int | None = None) -> None:
    """`read` gives the settings as they now stand. With `parent`, it also stops when that process has gone."""
    gc.disable()  # Imports leave next to no garbage, and looking for it is a fifth of their time.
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
            stack.enter_context(_only_one(config.home, role))
        control_socket = stack.enter_context(ControlSocket(config.home, roles[0]))
        if list(roles) != ["watchdog"]:
            stores.launch()

        _import_without_extras()

        from spola.daemon.parent import Parent

        Parent(stores, roles, read, control_socket, hangups, is_abandoned).run()


def _import_without_extras() -> None:
    for library, extra in _EXTRAS.items():
        if extra not in sys.modules:
            sys.modules[extra] = None  # type: ignore[assignment]
            try:
                importlib.import_module(library)
            finally:
                del sys.modules[extra]


@contextmanager
def _only_one(home: Path, role: str) -> Iterator[None]:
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
