"""Builds the parts for one reading of the settings. Each role's libraries are imported here, and only if it is wanted."""

import contextlib
import socket
from collections.abc import Iterator, Sequence
from functools import cache, partial

from config.errors import SpolaError
from spola.daemon.preload import build_caches
from spola.daemon.stores import Stores
from spola.daemon.supervisor import Part
from spola.daemon.wiring import Wiring
from store.database import Database
from watchdog import perimeter


def build(stores: Stores, roles: Sequence[str], first: bool) -> Iterator[dict[str, Part]]:
    """Yields the parts, with no connection open. `first` means that none of these roles runs on this data folder yet.

    Where the last daemon died in a run, one process of slots comes ahead of the rest and of their imports.
    """
    wiring, parts, interrupted = Wiring(stores), dict[str, Part](), 0
    if first and {"router", "worker"} & set(roles):
        stores.require_queue()
    if "worker" in roles:
        from spola.daemon.worker_process import WorkerProcess

        worker = WorkerProcess(wiring)
        parts |= {f"worker-{process}": partial(worker, process) for process in range(len(worker.slots))}
    # A Watchdog on its own stays up to tell of whatever would keep the others from starting.
    if list(roles) != ["watchdog"]:
        with contextlib.closing(stores.database):
            stores.prepare()
            _require_perimeter(stores.database)
            wiring.search.resume()
            if first and "router" in roles:
                wiring.end_leases(f"{wiring.node}/router")
            if first and "worker" in roles:
                interrupted = wiring.end_leases(f"{wiring.node}/worker")
    server = stores.config.settings.server
    listener = _port(server.host, server.port) if "edge" in roles else None
    if interrupted:
        yield {"worker-0": parts.pop("worker-0")}
    if "router" in roles:
        from spola.daemon.router_process import RouterProcess

        parts["router"] = RouterProcess(wiring)
    if listener:
        from spola.daemon.edge_process import EdgeProcess

        parts["edge"] = EdgeProcess(wiring, listener)
    if "watchdog" in roles:
        from spola.daemon.watchdog_process import WatchdogProcess

        parts["watchdog"] = WatchdogProcess(wiring)
    build_caches()
    yield parts


def _require_perimeter(database: Database) -> None:
    with database.unscoped() as tx:
        if breaches := perimeter.breaches(tx):
            raise SpolaError(
                "the database does not keep workspaces apart; give Spola one of its own:\n  " + "\n  ".join(breaches)
            )


@cache
def _port(host: str, port: int) -> socket.socket:
    """The parent holds it for good, so a request that comes between two edges waits instead of failing."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SpolaError(f"cannot listen on {host}:{port}: {error.strerror}; change server.port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
