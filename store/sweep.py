"""Finding work: announcements as they come, and a sweep for whatever an announcement missed."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import psycopg

from store.database import WAKE_CHANNEL, Database, StoreDown, Work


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
        with database.tx(workspace) as tx:
            sql = "select * from sessions where role = 'worker' and state = 'running' and lease_until <= now()"
            found.update(tx.all(Abandoned, sql))
    return found


def watch(database: Database, workspaces: Sequence[str], interval: float) -> Iterator[list[Due]]:
    """Yields due work until the connection fails, and at least once in each `interval`."""
    try:
        with database.connect() as connection:
            connection.autocommit = True
            connection.execute(f"listen {WAKE_CHANNEL}")
            while True:
                yield due(database, workspaces)
                next_sweep = time.monotonic() + interval
                while (left := next_sweep - time.monotonic()) > 0:
                    for announcement in list(connection.notifies(timeout=left, stop_after=1)):
                        kind, workspace, key = announcement.payload.split(" ", 2)
                        if kind == "sweep":
                            next_sweep = 0
                        elif workspace in workspaces:
                            yield [Due(cast(Work, kind), workspace, key)]
    except psycopg.OperationalError as error:
        raise StoreDown(f"PostgreSQL is not available: {error}") from error
