"""A workspace's own row, and the names of all that the database holds."""

from typing import Any

import psycopg

from config.errors import SpolaError
from store.database import Database, Tx

_TRIES = 40


def ensure(tx: Tx) -> None:
    tx.run("insert into workspaces default values on conflict do nothing")


def is_paused(tx: Tx) -> bool:
    return bool(tx.value("select paused from workspaces"))


def set_paused(tx: Tx, paused: bool) -> None:
    tx.run("update workspaces set paused = :paused", paused=paused)


def breaches(tx: Tx) -> list[str]:
    """Where the database fails to keep workspaces apart."""
    return [f"{name}: {problem}" for name, problem in tx.run("select * from spola_perimeter()")]


def stored(database: Database) -> list[str]:
    """The names of all workspaces in the database, including those that the settings do not name."""
    with database.unscoped() as tx:
        return stored_in(tx.driver)


def stored_in(connection: psycopg.Connection[Any]) -> list[str]:
    """Row-level security hides them from any scan, so the table's owner lifts it in a savepoint that is rolled back.

    That locks the table for a moment. Each wait for the lock is short, because the daemon's queries queue behind it.
    """
    for _ in range(_TRIES):
        try:
            with connection.transaction(force_rollback=True):
                connection.execute("set local lock_timeout = '250ms'")
                connection.execute("alter table workspaces no force row level security")
                return [name for (name,) in connection.execute("select workspace from workspaces order by 1")]
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            connection.execute("select pg_sleep(0.25)")
        except psycopg.errors.InsufficientPrivilege:
            raise SpolaError(
                "cannot list the workspaces: store.database_url needs the role that owns Spola's tables"
            ) from None
    raise SpolaError("cannot list the workspaces: a long transaction, such as a backup, is using them; try again later")
