"""`spola up`: everything, or the named roles, in the foreground."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import structlog

from config import logs
from config.errors import SpolaError
from config.load import Config
from spola.daemon.stores import open_stores
from spola.daemon.supervisor import Part, Supervisor
from spola.daemon.wiring import Wiring
from store.database import Database
from watchdog import perimeter

log = structlog.get_logger()


def up(config: Config, roles: Sequence[str], parent: int | None = None) -> None:
    """With `parent`, it also stops when that process has gone."""
    logs.configure(config.redactor)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        # A Watchdog on its own needs no Redis, and stays up to tell of whatever would keep the others from starting.
        watching_only = list(roles) == ["watchdog"]
        stores = stack.enter_context(open_stores(config, lazily=watching_only))
        for role in roles:
            stack.enter_context(_only_one(config.home, role))
        if not watching_only:
            _require_perimeter(stores.database)
            stores.tend()
        else:
            with suppress(SpolaError):  # The supervisor tries again, and logs why.
                stores.tend(redis=False)
        wiring = Wiring(stores)
        if not watching_only:
            wiring.search.resume()
        parts = _parts(wiring, roles)
        stores.database.close()
        server = config.settings.server
        address = f"http://{server.host}:{server.port}" if "edge" in roles else None
        log.info(
            "Spola is starting", roles=list(roles), address=address, data=str(config.home), settings=str(config.file)
        )

        def tend() -> None:
            if parent and os.getppid() != parent:
                signal.raise_signal(signal.SIGTERM)
            stores.tend(redis=not watching_only)

        Supervisor(parts, tend).run()


def _require_perimeter(database: Database) -> None:
    with database.unscoped() as tx:
        if breaches := perimeter.breaches(tx):
            raise SpolaError(
                "the database does not keep workspaces apart; give Spola one of its own:\n  " + "\n  ".join(breaches)
            )


def _parts(wiring: Wiring, roles: Sequence[str]) -> dict[str, Part]:
    """Each role's libraries are imported here, in the parent, and only if the role is wanted."""
    parts: dict[str, Part] = {}
    if "edge" in roles:
        from spola.daemon.edge_part import EdgePart

        parts["edge"] = EdgePart(wiring)
    if "router" in roles:
        from spola.daemon.router_part import RouterPart

        parts["router"] = RouterPart(wiring)
    if "worker" in roles:
        from spola.daemon.worker_part import WorkerPart

        worker = WorkerPart(wiring)
        parts |= {f"worker-{process}": partial(worker, process) for process in range(len(worker.slots))}
    if "watchdog" in roles:
        from spola.daemon.watchdog_part import WatchdogPart

        parts["watchdog"] = WatchdogPart(wiring)
    return parts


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
