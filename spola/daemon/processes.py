"""Builds the daemon's processes from one reading of the settings.

A role is imported only if it is wanted, so that a daemon holds no libraries of roles that it does not run.
"""

import contextlib
import socket
from collections.abc import Sequence
from functools import cache

from config.errors import SpolaError
from spola.daemon.preload import build_caches
from spola.daemon.stores import Stores
from spola.daemon.supervisor import Pool, Target
from spola.daemon.wiring import Wiring
from store import workspaces
from store.coordination import queue
from store.database import Database


def build(stores: Stores, roles: Sequence[str], first: bool) -> tuple[dict[str, Target], Pool | None]:
    """Leaves no connection open, for the fork. `first` means that none of these roles runs on this data folder yet."""
    wiring = Wiring(stores)
    targets: dict[str, Target] = {}
    pool = None
    if first and {"router", "worker"} & set(roles):
        _require_queue(stores)
    if "worker" in roles:
        from spola.daemon.roles.worker import WorkerRole

        targets["worker"] = worker = WorkerRole(wiring)
        pool = worker.pool
    # A Watchdog on its own stays up, to report whatever keeps the others from starting.
    if list(roles) != ["watchdog"]:
        with contextlib.closing(stores.database):
            stores.prepare()
            _require_perimeter(stores.database)
            wiring.search.resume()
            if first and "router" in roles:
                wiring.end_leases(f"{wiring.node}/router")
            if first and "worker" in roles:
                wiring.end_leases(f"{wiring.node}/worker")
    if "router" in roles:
        from spola.daemon.roles.router import RouterRole

        targets["router"] = RouterRole(wiring)
    if "edge" in roles:
        from spola.daemon.roles.edge import EdgeRole

        server = stores.config.settings.server
        targets["edge"] = EdgeRole(wiring, _listen(server.host, server.port))
    if "watchdog" in roles:
        from spola.daemon.roles.watchdog import WatchdogRole

        targets["watchdog"] = WatchdogRole(wiring)
    build_caches()
    return targets, pool


def _require_queue(stores: Stores) -> None:
    """Refuses a Redis that answers but cannot carry the queue. One that is only out of reach may come back."""
    if stores.config.settings.store.redis_url:
        with queue.connect(stores.redis_url) as connection:
            try:
                queue.WorkQueue(connection).check()
            except queue.QueueDown as error:
                if error.refused:
                    raise SpolaError(stores.config.redactor(str(error))) from None


def _require_perimeter(database: Database) -> None:
    with database.unscoped() as tx:
        if breaches := workspaces.breaches(tx):
            raise SpolaError(
                "the database does not keep workspaces apart; give Spola one of its own:\n  " + "\n  ".join(breaches)
            )


@cache
def _listen(host: str, port: int) -> socket.socket:
    """The parent keeps the socket open, so a request that arrives while the edge restarts waits and does not fail."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SpolaError(f"cannot listen on {host}:{port}: {error.strerror}; change server.port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
