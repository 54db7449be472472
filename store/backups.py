"""Takes a backup: every table inside the perimeter, from one snapshot, read as any workspace reads its own rows.

The repositories follow the snapshot, so they hold every commit that its rows name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from store import backups_spaces, fact_vectors
from store.backups_file import Heading, Manifest, writing
from store.backups_spaces import Packed
from store.database import Database, StoreDown


@dataclass(frozen=True)
class Backup:
    file: Path
    taken_at: datetime
    revision: str
    workspaces: list[str]
    rows: int
    repositories: Packed


def enclosed_tables(connection: psycopg.Connection[Any]) -> list[Heading]:
    """From the catalogue, so that a new table needs no change here."""
    found = connection.execute(
        """select relname, array_agg(cast(attname as text) order by attnum)
           from pg_class c join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = ''
           where relnamespace = cast(current_schema() as regnamespace) and not relispartition
             and exists (select from pg_policy where polrelid = c.oid and polname = 'own_workspace')
           group by relname order by relname""",
        prepare=False,
    )
    return [Heading(table=table, columns=columns) for table, columns in found]


def names(heading: Heading) -> tuple[sql.Composable, sql.Composable]:
    return sql.Identifier(heading.table), sql.SQL(", ").join(map(sql.Identifier, heading.columns))


def use_portable_text(connection: psycopg.Connection[Any]) -> None:
    """Two servers may write and read the same value differently."""
    connection.execute(
        """set local client_encoding = 'UTF8'; set local datestyle = 'ISO'; set local intervalstyle = 'postgres';
           set local extra_float_digits = 3; set local statement_timeout = 0;
           set local idle_in_transaction_session_timeout = 0""",
        prepare=False,
    )


def take(
    database: Database,
    workspaces: Sequence[str],
    file: Path,
    home: Path | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Backup:
    """`home` is the data folder, which holds the repositories that Spola made. `tell` hears how far it has come."""
    folder = home and backups_spaces.folder_in(home)
    try:
        with database.connect() as connection:
            connection.isolation_level, connection.read_only = psycopg.IsolationLevel.REPEATABLE_READ, True
            use_portable_text(connection)
            ((taken_at, revision),) = connection.execute("select now(), version_num from alembic_version")
            manifest = Manifest(
                taken_at=taken_at,
                revision=revision,
                workspaces=list(workspaces),
                spaces_folder=str(folder) if folder else None,
            )
            # Vectors are made again after a restore, so a backup fits a server with or without pgvector.
            tables, rows = [found for found in enclosed_tables(connection) if found.table != fact_vectors.TABLE], 0
            with writing(file, manifest) as writer, connection.cursor() as cursor:
                for workspace in workspaces:
                    cursor.execute("select set_config('spola.workspace', %s, true)", (workspace,))
                    for heading in tables:
                        tell(f"{workspace}, {heading.table}, {rows:,} rows so far")
                        with cursor.copy(
                            sql.SQL("copy (select {1} from {0}) to stdout").format(*names(heading))
                        ) as copy:
                            writer.table(heading, map(bytes, copy))
                        rows += cursor.rowcount
                packed = backups_spaces.pack(database, workspaces, folder, writer, tell) if folder else Packed()
    except psycopg.OperationalError as error:
        raise StoreDown(
            f"PostgreSQL is not available, and no backup was written: {database.redact(str(error))}"
        ) from None
    return Backup(file, taken_at, revision, list(workspaces), rows, packed)
