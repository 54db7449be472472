"""Builds the daemon's processes from one reading of the settings.

A role is imported only if it is wanted, so that a daemon holds no libraries of roles that it does not run.
"""

import contextlib
import platform
import socket
from collections.abc import Sequence
from functools import cache

from config.agent_folders import Agent, shipped
from config.errors import SpolaError
from kernel import tools
from ports.events import Trigger
from spola.daemon.stores import Stores
from spola.daemon.supervisor import Pool, Target
from spola.daemon.wiring import Wiring
from store import database, workspaces
from store.access.members import Member
from store.coordination import queue
from store.intake.schedules import Schedule
from store.intake.subscriptions import Subscription
from store.intake.threads import Thread
from store.knowledge.prompts import Version
from store.outbox import Row
from store.spend import Total
from store.tasks import entries
from store.tasks.inbox import Item
from store.tasks.sessions import Flags, Session
from store.tasks.workers import Checkpoint, Worker

# The rows that are read between a request and its outcome.
_ROWS = (Checkpoint, Flags, Item, Member, Row, Schedule, Session, Subscription, Thread, Total, Trigger, Version, Worker)


def build(stores: Stores, roles: Sequence[str], first: bool) -> tuple[dict[str, Target], Pool | None]:
    """Leaves no connection open, for the fork. `first` means that none of these roles runs on this data folder yet."""
    wiring = Wiring(stores)
    targets: dict[str, Target] = {}
    pool = None
    starting = {"router", "worker"} & set(roles) if first else set()  # The roles that hold leases and use the queue.
    if starting:
        _require_queue(stores)
    if "worker" in roles:
        from spola.daemon.roles.worker import WorkerRole

        targets["worker"] = worker = WorkerRole(wiring)
        pool = worker.pool
    # A Watchdog on its own stays up, to report whatever keeps the others from starting.
    if list(roles) != ["watchdog"]:
        with contextlib.closing(stores.database):
            stores.prepare()
            with stores.database.unscoped() as tx:
                if breaches := workspaces.breaches(tx):
                    problem = "the database does not keep workspaces apart; give Spola one of its own:"
                    raise SpolaError("\n  ".join([problem, *breaches]))
            wiring.search.resume()
            for role in starting:
                wiring.end_leases(f"{wiring.node}/{role}")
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


def build_caches() -> None:
    """Runs before the fork, so that the processes share these and none builds its own while people wait."""
    tools.describe_all()
    shipped()
    platform.platform()  # The model SDKs send it in a header, and its first call runs a program.
    for kind in (Agent, entries.Line, entries.Note, entries.Reply, entries.Result, *_ROWS):
        database.shape(kind)
