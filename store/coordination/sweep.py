"""Finds due work: from notifications as they arrive, and by a periodic sweep for any that were lost."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import psycopg

from store.database import WAKE_CHANNEL, Database, StoreDown, Work


@dataclass(frozen=True)
class Due:
    kind: Work
    workspace: str
    id: str


def due(database: Database, workspaces: Sequence[str]) -> list[Due]:
    with database.unscoped() as tx:
        return tx.all(Due, "select * from spola_due(:names) as due (kind, workspace, id)", names=list(workspaces))


def watch(database: Database, workspaces: Sequence[str], interval: float) -> Iterator[list[Due]]:
    """Yields due work until the connection fails, and at least once in each `interval`."""
    try:
        with database.connect() as connection:
            connection.autocommit = True
            connection.execute(f"listen {WAKE_CHANNEL}")
            while True:
                yield [Due(*row) for row in connection.execute("select * from spola_due(%s)", [list(workspaces)])]
                yield from _notified(connection, workspaces, time.monotonic() + interval)
    except psycopg.OperationalError as error:
        raise StoreDown(f"PostgreSQL is not available: {error}") from error


def _notified(connection: psycopg.Connection[Any], workspaces: Sequence[str], until: float) -> Iterator[list[Due]]:
    """Yields the work that notifications name, until the deadline or until one of them asks for a sweep."""
    while (left := until - time.monotonic()) > 0:
        notices = [notice.payload.split(" ", 2) for notice in connection.notifies(timeout=left, stop_after=1)]
        work = [Due(cast(Work, kind), at, key) for kind, at, key in notices if kind != "sweep" and at in workspaces]
        if work:
            yield work
        if any(kind == "sweep" for kind, _, _ in notices):
            return
