"""Takes a backup: every workspace in the database, from one snapshot, each under its own row-level security.

The repositories are packed after the snapshot is taken, so they hold every commit that its rows name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from config.errors import SpolaError
from store import workspaces
from store.backup import repositories
from store.backup.file_format import Heading, Manifest, Writer, writing
from store.backup.repositories import Packed
from store.database import Database, StoreDown
from store.knowledge import fact_vectors

# The condition that the table `c` of pg_class holds workspaces' rows. A new table is therefore included by itself.
ENCLOSED = """relnamespace = cast(current_schema() as regnamespace) and not relispartition
              and exists (select from pg_policy where polrelid = c.oid and polname = 'own_workspace')"""


@dataclass(frozen=True)
class Backup:
    file: Path
    taken_at: datetime
    revision: str
    workspaces: list[str]
    rows: int
    repositories: Packed


def enclosed_tables(connection: psycopg.Connection[Any]) -> list[Heading]:
    found = connection.execute(
        f"""select relname, array_agg(cast(attname as text) order by attnum)
            from pg_class c join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = ''
            where {ENCLOSED} group by relname order by relname"""
    )
    return [Heading(table=table, columns=columns) for table, columns in found]


def copy_statement(template: str, heading: Heading) -> sql.Composed:
    columns = sql.SQL(", ").join(map(sql.Identifier, heading.columns))
    return sql.SQL(template).format(table=sql.Identifier(heading.table), columns=columns)


def use_portable_text(connection: psycopg.Connection[Any]) -> None:
    """Fixes the text form of values, which otherwise depends on the server, and lifts the time limits."""
    connection.execute(
        """set local client_encoding = 'UTF8'; set local datestyle = 'ISO'; set local intervalstyle = 'postgres';
           set local extra_float_digits = 3; set local statement_timeout = 0;
           set local idle_in_transaction_session_timeout = 0"""
    )


def take(
    database: Database, file: Path, home: Path | None = None, tell: Callable[[str], None] = lambda _: None
) -> Backup:
    """`home` is the data folder, which holds the repositories that Spola made. `tell` is called with the progress.

    A backup that lacks one of those is written under another name, so that it never replaces a whole one.
    """
    folder = home and repositories.folder_in(home)
    try:
        with database.connect() as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            use_portable_text(connection)
            every = workspaces.stored_in(connection)
            connection.execute("set transaction read only")
            _require_readable(connection)
            ((taken_at, revision),) = connection.execute("select now(), version_num from alembic_version")
            manifest = Manifest(
                taken_at=taken_at, revision=revision, workspaces=every, spaces_folder=str(folder) if folder else None
            )
            with writing(file, manifest) as writer:
                rows = _copy_rows(connection, every, writer, tell)
                packed = repositories.pack(database, every, folder, writer, tell) if folder else Packed()
                if packed.failed:
                    writer.file = file.with_name(f"{file.name}.incomplete")
    except psycopg.OperationalError as error:
        raise StoreDown(
            f"PostgreSQL is not available, and no backup was written: {database.redact(str(error))}"
        ) from None
    except psycopg.Error as error:
        raise SpolaError(f"no backup was written: {error.diag.message_primary or error}") from None
    return Backup(writer.file, taken_at, revision, every, rows, packed)


def _require_readable(connection: psycopg.Connection[Any]) -> None:
    """A table without the workspace policy, or with one that narrows it, would look empty or be passed over."""
    hidden = connection.execute(
        """select relname from pg_class c join pg_attribute on attrelid = c.oid and attname = 'workspace'
           where relnamespace = cast(current_schema() as regnamespace) and relkind in ('r', 'p') and not relispartition
             and (select bool_and(polpermissive) and bool_or(polname = 'own_workspace'
                             and pg_get_expr(polqual, polrelid) = '(workspace = spola_workspace())')
                  from pg_policy where polrelid = c.oid) is not true order by 1"""
    ).fetchall()
    if hidden:
        raise SpolaError(
            f"no backup was written: the row-level policies of {', '.join(name for (name,) in hidden)} have been "
            "changed, and may hide rows. Each table needs the policy own_workspace, and no other"
        )


def _copy_rows(
    connection: psycopg.Connection[Any], every: list[str], writer: Writer, tell: Callable[[str], None]
) -> int:
    # Vectors are made again after a restore, so a backup fits a server with or without pgvector.
    tables, rows = [found for found in enclosed_tables(connection) if found.table != fact_vectors.TABLE], 0
    template = "copy (select {columns} from {table} where workspace = spola_workspace()) to stdout"
    with connection.cursor() as cursor:
        for workspace in every:
            cursor.execute("select set_config('spola.workspace', %s, true)", (workspace,))
            for heading in tables:
                tell(f"{workspace}, {heading.table}, {rows:,} rows so far")
                with cursor.copy(copy_statement(template, heading)) as copy:
                    writer.table(heading, map(bytes, copy))
                rows += cursor.rowcount
    return rows
