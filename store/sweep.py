"""Finding work: announcements as they come, and a sweep for whatever an announcement missed."""

import itertools
import select
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import psycopg

from store.database import WAKE_CHANNEL, Database, StoreDown, Work

_REPLAN_EVERY = 200  # Sweeps. A plan made for small tables must not outlive them.


@dataclass(frozen=True)
class Due:
    kind: Work
    space: str
    id: str


def due(database: Database, workspaces: Sequence[str]) -> list[Due]:
    with database.unscoped() as tx:
        return tx.all(Due, "select * from spola_due(:names)", names=list(workspaces))


@dataclass(frozen=True)
class Abandoned:
    workspace: str
    id: str
    fence: int


def abandoned(database: Database, workspaces: Sequence[str]) -> set[Abandoned]:
    """Workers whose run died, or lost its lease."""
    found: set[Abandoned] = set()
    for workspace in workspaces:
        with database.routine(workspace) as tx:
            sql = "select * from sessions where role = 'worker' and state = 'running' and lease_until <= now()"
            found.update(tx.all(Abandoned, sql))
    return found


def watch(database: Database, workspaces: Sequence[str], interval: float) -> Iterator[list[Due]]:
    """Yields due work until the connection fails, and at least once in each `interval`."""
    try:
        with database.connect() as connection:
            connection.autocommit, connection.prepare_threshold = True, 1
            connection.execute(f"listen {WAKE_CHANNEL}")
            for count in itertools.count(1):
                if count % _REPLAN_EVERY == 0:
                    connection.execute("discard plans")
                yield [Due(*row) for row in connection.execute("select * from spola_due(%s)", [list(workspaces)])]
                yield from _announced(connection, workspaces, time.monotonic() + interval)
    except psycopg.OperationalError as error:
        raise StoreDown(f"PostgreSQL is not available: {error}") from error


def _announced(connection: psycopg.Connection[Any], workspaces: Sequence[str], until: float) -> Iterator[list[Due]]:
    """Ends early if a sweep is asked for."""
    waiting = select.poll()  # The driver's own wait would wake ten times a second.
    waiting.register(connection, select.POLLIN)
    while True:
        heard = [announcement.payload.split(" ", 2) for announcement in connection.notifies(timeout=0)]
        if work := [Due(cast(Work, kind), at, key) for kind, at, key in heard if kind != "sweep" and at in workspaces]:
            yield work
        left = until - time.monotonic()
        if left <= 0 or any(kind == "sweep" for kind, _, _ in heard):
            return
        if not (heard or waiting.poll(left * 1000)):
            return
