"""Brings a database to the current schema, but never under a daemon that still runs on the old one."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import exc

from config.errors import SpolaError
from store import workspaces
from store.database import Database, Tx

_FOLDER = Path(__file__).parent / "migrations"
_LOCK = 0x53504F4C41  # Any number that all of Spola's processes agree on.
_EXIT_SECONDS = 1  # PostgreSQL takes a moment to notice that a process has gone.


class Refused(SpolaError):
    """The database does not let Spola make its tables."""


def revisions() -> list[str]:
    """From the file names, so that Alembic is imported only when there is something to migrate."""
    return sorted(file.name[:4] for file in (_FOLDER / "versions").glob("[0-9]*.py"))


def revision_of(tx: Tx) -> str | None:
    # Not to_regclass, whose cache can miss a table that was made while this transaction waited for the lock.
    exists = tx.exists("select from pg_tables where schemaname = current_schema() and tablename = 'alembic_version'")
    return tx.value("select version_num from alembic_version") if exists else None


def make_tables(database: Database, names: Iterable[str]) -> None:
    """Brings the schema up to date, and gives each of these workspaces its row."""
    try:
        migrate(database)
        for name in names:
            with database.tx(name) as tx:
                workspaces.ensure(tx)
    except exc.DBAPIError as error:
        raise Refused(
            f"cannot set up the tables; store.database_url needs a role that owns its database: {error.orig}"
        ) from None


@contextmanager
def rehearsal(database: Database) -> Iterator[Tx]:
    """Makes the tables of an empty database, and rolls that back when the block ends."""
    try:
        with database.unscoped() as tx:
            lock_schema(tx)
            upgrade(tx, "head")
            yield tx
            tx.connection.rollback()
    except exc.ProgrammingError as error:
        raise Refused(f"the tables cannot be made: {error.orig}") from None


def migrate(database: Database) -> None:
    latest = revisions()[-1]
    with database.unscoped() as tx:
        if revision_of(tx) == latest:
            return
        lock_schema(tx)
        current = revision_of(tx)
        if current == latest:
            return
        if current is not None and current not in revisions():
            raise SpolaError(f"the database is at schema {current}, which this Spola does not know; upgrade Spola")
        if current is not None and (running := running_parts(tx)):
            raise SpolaError(
                f"an older Spola is still running on this database ({running}), at schema {current}, and this one needs "
                f"{latest}. Stop it on every host (SIGTERM lets it drain), then run this again. Nothing was changed."
            )
        upgrade(tx, latest)


def lock_schema(tx: Tx) -> None:
    """Whoever changes the schema holds this lock until the commit, with no time limit."""
    tx.allow_idling("0")
    tx.run("select pg_advisory_xact_lock(:lock)", lock=_LOCK)


def running_parts(tx: Tx) -> str:
    """Names the processes that are connected, frozen ones too. It reads only columns that every revision has."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while True:
        tx.run("select pg_stat_clear_snapshot()")
        # A backend's start tells a reused process id from the old one. It is hidden from other roles.
        # A pooler keeps the backend of a process that has gone: it resets that, and may hand it to us.
        found = tx.values(
            """select role || ' on ' || node from parts join pg_stat_activity on pid = backend
               where datname = current_database() and pid <> pg_backend_pid() and query is distinct from 'DISCARD ALL'
                 and coalesce(backend_start <= beat_at, beat_at > now() - interval '1 minute') order by node, role"""
        )
        if not found or time.monotonic() > deadline:
            return ", ".join(found)
        time.sleep(0.05)


def upgrade(tx: Tx, revision: str) -> None:
    from alembic import command
    from alembic.config import Config

    alembic = Config(attributes={"connection": tx.connection})
    alembic.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(alembic, revision)


def sql_revision(file: str) -> tuple[str, str | None, Callable[[], None]]:
    """What Alembic needs of a migration: its number, the one before it, and a function that runs the SQL file beside it."""
    from alembic import op

    script, number = Path(file).with_suffix(".sql"), int(Path(file).name[:4])

    def run() -> None:
        op.get_bind().exec_driver_sql(script.read_text(), execution_options={"no_parameters": True})

    return f"{number:04}", f"{number - 1:04}" if number > 1 else None, run
