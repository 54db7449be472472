"""Restores a backup in one transaction: its own schema is rebuilt, filled, and migrated like any older database."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from config.errors import SpolaError
from store import migrate
from store.backup import backups_spaces
from store.backup.backups import enclosed_tables, names, use_portable_text
from store.backup.backups_file import Heading, Manifest, Reader, reading
from store.backup.backups_halt import Halted, halt
from store.backup.backups_spaces import Unpacking
from store.database import Database, Tx
from store.knowledge import fact_index
from store.reports import audit
from work.erasure import backups_withdrawn

Connection = psycopg.Connection[Any]


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    rows: int
    workspaces: list[Halted]
    repositories: dict[str, str | None]  # Each with where the one that stood in its place has gone.


@dataclass(frozen=True)
class Loss:
    """A workspace whose present data a restore discards."""

    workspace: str
    rows: int
    in_backup: bool


def losses(database: Database, file: Path) -> list[Loss]:
    """What a restore of this file would destroy. It changes nothing."""
    with reading(file) as reader, database.unscoped() as tx:
        _require_stopped(tx)
        return _losses(tx.driver, reader.manifest)


def restore(
    database: Database,
    file: Path,
    by: str,
    replace: bool,
    home: Path | None = None,
    tell: Callable[[str], None] = lambda _: None,
    give_up: Collection[str] = (),
) -> Restored:
    """`home` is the data folder, which takes the repositories. `tell` hears how far it has come.

    `replace` covers the workspaces that the backup holds. Any other with data must be named in `give_up`.
    """
    folder = home and backups_spaces.folder_in(home)
    with backups_spaces.unpacking(folder) if folder else nullcontext() as unpacking:
        with reading(file) as reader, database.unscoped() as tx:
            manifest = reader.manifest
            if manifest.revision not in migrate.revisions():
                raise SpolaError(
                    f"{file} has schema {manifest.revision}, which this Spola does not know; upgrade Spola"
                )
            withdrawn = _withdrawn(tx, manifest)
            try:
                _clear(tx, manifest, replace, give_up)
                migrate.upgrade(tx, manifest.revision)
                rows = _load(tx.driver, _tables(reader, folder, tell))
            except psycopg.Error as error:
                cause = error.diag.message_primary or error
                raise SpolaError(f"cannot restore {file}, and nothing was changed: {cause}") from None
            _unpack(reader, unpacking, tell)
            tell("migrating")
            migrate.upgrade(tx, "head")
            halted = []
            for workspace in manifest.workspaces:
                tx.enter(workspace)
                halted.append(halt(tx))
                fact_index.want_vectors(tx)
                audit.record(tx, by, "restore", taken_at=manifest.taken_at.isoformat())
        repositories = unpacking.move_in() if unpacking else {}
    for workspace, since in withdrawn.items():
        with database.tx(workspace) as tx:
            backups_withdrawn.repeat(tx, since, by, home)
    return Restored(manifest.taken_at, rows, halted, repositories)


def _withdrawn(tx: Tx, manifest: Manifest) -> dict[str, backups_withdrawn.Withdrawn]:
    found = {}
    for workspace in manifest.workspaces:
        tx.enter(workspace)
        found[workspace] = backups_withdrawn.read(tx)
    tx.enter("")
    return found


def _require_stopped(tx: Tx) -> None:
    migrate.lock_schema(tx)
    if running := migrate.running_parts(tx):
        raise SpolaError(f"Spola is running on this database ({running}); stop it on every host, then restore")


def _clear(tx: Tx, manifest: Manifest, replace: bool, give_up: Collection[str]) -> None:
    _require_stopped(tx)
    connection = tx.driver
    use_portable_text(connection)
    lost = _losses(connection, manifest)
    if lost and not replace:
        used = ", ".join(loss.workspace for loss in lost)
        raise SpolaError(f"the database already holds data, of: {used}. To discard it, add --replace")
    if lacking := [loss.workspace for loss in lost if not loss.in_backup and loss.workspace not in give_up]:
        raise SpolaError(f"the backup lacks {', '.join(lacking)}, which the database holds; nothing was changed")
    _drop_schema(connection)


def _tables(
    reader: Reader, folder: Path | None, tell: Callable[[str], None]
) -> Iterator[tuple[Heading, Iterable[bytes]]]:
    relocated = backups_spaces.relocation(reader.manifest, folder)
    for heading, lines in reader.tables():
        tell(f"{reader.share_read():.0%}, {heading.table}")
        yield heading, map(relocated, lines)
    tell("checking the rows")


def _unpack(reader: Reader, unpacking: Unpacking | None, tell: Callable[[str], None]) -> None:
    for heading, chunks in reader.repositories():
        if unpacking is None:
            raise SpolaError("the backup holds repositories, and no data folder was given for them")
        tell(f"{reader.share_read():.0%}, the space {Path(heading.path).name}")
        unpacking.add(heading, chunks)


def _run(connection: Connection, statement: str, *parts: sql.Composable) -> list[Any]:
    cursor = connection.execute(sql.SQL(statement).format(*parts), prepare=False)
    return cursor.fetchall() if cursor.description else []


@contextmanager
def _perimeter_open(connection: Connection) -> Iterator[list[sql.Identifier]]:
    """COPY cannot write under row-level security. No other transaction ever sees it switched off."""
    tables = [sql.Identifier(heading.table) for heading in enclosed_tables(connection)]
    for table in tables:
        _run(connection, "alter table {} disable row level security, disable trigger user", table)
    yield tables
    for table in tables:
        _run(connection, "alter table {} enable row level security, enable trigger user", table)


def _losses(connection: Connection, manifest: Manifest) -> list[Loss]:
    """Whatever the settings name. Every command makes a workspace's own row, so that one is no data."""
    rows: Counter[str] = Counter()
    with connection.transaction(force_rollback=True), _perimeter_open(connection) as tables:
        for table in tables:
            if table != sql.Identifier("workspaces"):
                rows.update(dict(_run(connection, "select workspace, count(*) from {} group by 1", table)))
    return [Loss(name, count, name in manifest.workspaces) for name, count in sorted(rows.items())]


def _drop_schema(connection: Connection) -> None:
    """Only what the migrations made."""
    for table in ("alembic_version", "parts", *(heading.table for heading in enclosed_tables(connection))):
        _run(connection, "drop table if exists {} cascade", sql.Identifier(table))
    for (routine,) in _run(
        connection,
        """select cast(cast(oid as regprocedure) as text) from pg_proc
           where pronamespace = cast(current_schema() as regnamespace) and starts_with(proname, 'spola_')""",
    ):
        _run(connection, "drop routine if exists {} cascade", sql.SQL(routine))


def _load(connection: Connection, tables: Iterable[tuple[Heading, Iterable[bytes]]]) -> int:
    """Foreign keys are checked once all rows are in, so the order of the tables does not matter."""
    known, rows = {heading.table for heading in enclosed_tables(connection)}, 0
    keys = _run(
        connection,
        """select relname, conname, pg_get_constraintdef(k.oid) from pg_constraint k join pg_class c on c.oid = conrelid
           where contype = 'f' and conparentid = 0 and connamespace = cast(current_schema() as regnamespace)""",
    )
    keys = [
        (sql.Identifier(table), sql.Identifier(name), sql.SQL(rule)) for table, name, rule in keys if table in known
    ]
    with _perimeter_open(connection), connection.cursor() as cursor:
        for key in keys:
            _run(connection, "alter table {0} drop constraint {1}", *key)
        for heading, lines in tables:
            if heading.table not in known:
                raise SpolaError(f"the backup has a table {heading.table!r} that its schema lacks; nothing was changed")
            with cursor.copy(sql.SQL("copy {} ({}) from stdin").format(*names(heading))) as copy:
                for line in lines:
                    copy.write(line)
            rows += cursor.rowcount
        for key in keys:
            _run(connection, "alter table {0} add constraint {1} {2}", *key)
        _advance_sequences(connection, known)
    return rows


def _advance_sequences(connection: Connection, tables: set[str]) -> None:
    for table, column, sequence in _run(
        connection,
        """select table_name, column_name,
                  pg_get_serial_sequence(format('%I.%I', table_schema, table_name), column_name)
           from information_schema.columns where table_schema = current_schema()""",
    ):
        if sequence and table in tables:
            parts = sql.Literal(sequence), sql.Identifier(column), sql.Identifier(table)
            _run(connection, "select setval({}, max({})) from {}", *parts)
