"""The statements of a restore: emptying the database, filling it, and halting the work that it holds."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg

from config.errors import SpolaError
from store.backup.backups import ENCLOSED, copy_statement, enclosed_tables, use_portable_text
from store.backup.file_format import Heading
from store.database import Tx

_ERASED_PEOPLE = "(select target from audit where action = 'erase')"


@dataclass(frozen=True)
class Withdrawn:
    """What has been revoked, deleted or erased, and must not come back with a backup."""

    keys: list[str]
    messages: list[str]  # By their `ref`.
    of_erased_people: list[str]  # Triggers, whose ids are all that is left to know their authors by.


def _for_each_table(tx: Tx, template: str) -> list[str]:
    return tx.values(f"select format(cast(:sql as text), relname) from pg_class c where {ENCLOSED}", sql=template)


def _execute(tx: Tx, statements: Iterable[str]) -> None:
    for statement in statements:
        tx.driver.execute(statement)


@contextmanager
def _row_security_off(tx: Tx) -> Iterator[None]:
    """COPY cannot write under row-level security. No other transaction ever sees it switched off."""
    _execute(tx, _for_each_table(tx, "alter table %I disable row level security, disable trigger user"))
    yield
    _execute(tx, _for_each_table(tx, "alter table %I enable row level security, enable trigger user"))


@contextmanager
def loading(tx: Tx) -> Iterator[None]:
    """Prepares the transaction for a backup's rows, and turns the database's refusal of them into a clear error."""
    try:
        use_portable_text(tx.driver)
        yield
    except psycopg.Error as error:
        cause = error.diag.message_primary or error
        raise SpolaError(f"cannot restore the backup, and nothing was changed: {cause}") from None


def count_rows(tx: Tx) -> Counter[str]:
    """Counts each workspace's rows. Its row in `workspaces` is left out, because any command makes that."""
    rows = Counter[str]()
    with tx.driver.transaction(force_rollback=True), _row_security_off(tx):
        for query in _for_each_table(tx, "select workspace, count(*) from %1$I where %1$L <> 'workspaces' group by 1"):
            rows.update(dict(tx.run(query).all()))
    return rows


def drop_schema(tx: Tx) -> None:
    """Drops only what the migrations made."""
    _execute(tx, ["drop table if exists alembic_version, parts cascade", *_for_each_table(tx, "drop table %I cascade")])
    routines = """select format('drop routine if exists %s cascade', cast(oid as regprocedure)) from pg_proc
                  where pronamespace = cast(current_schema() as regnamespace) and starts_with(proname, 'spola_')"""
    _execute(tx, tx.values(routines))


def copy_rows(tx: Tx, tables: Iterable[tuple[Heading, Iterable[bytes]]]) -> int:
    """Foreign keys are checked once all rows are in, so the order of the tables does not matter."""
    known, rows = [heading.table for heading in enclosed_tables(tx.driver)], 0
    foreign_keys = tx.run(
        f"""select format('alter table %I drop constraint %I', relname, conname),
                   format('alter table %I add constraint %I %s', relname, conname, pg_get_constraintdef(k.oid))
            from pg_constraint k join pg_class c on c.oid = conrelid
            where contype = 'f' and conparentid = 0 and {ENCLOSED}"""
    ).all()
    advance_sequences = """
        select format('select setval(%L, max(%I)) from %I',
                      pg_get_serial_sequence(quote_ident(table_name), column_name), column_name, table_name)
        from information_schema.columns where table_schema = current_schema() and table_name = any(:tables)
          and (is_identity = 'YES' or starts_with(column_default, 'nextval('))"""
    with _row_security_off(tx), tx.driver.cursor() as cursor:
        _execute(tx, (drop for drop, _ in foreign_keys))
        for heading, lines in tables:
            if heading.table not in known:
                raise SpolaError(f"the backup has a table {heading.table!r} that its schema lacks; nothing was changed")
            with cursor.copy(copy_statement("copy {table} ({columns}) from stdin", heading)) as copy:
                for line in lines:
                    copy.write(line)
            rows += cursor.rowcount
        _execute(tx, (add for _, add in foreign_keys))
        _execute(tx, tx.values(advance_sequences, tables=known))
    return rows


def halt(tx: Tx, why: str) -> tuple[int, list[str]]:
    """Pauses the workspace and stops all in it. Returns the number of cancelled sends, and the closed Triggers.

    `restored_at` drops the old events that arrive later; see spola_predates_restore in the schema.
    """
    tx.run("update workspaces set paused = true, restored_at = clock_timestamp()")
    sql = "update outbox set state = 'cancelled', error = :why where state in ('pending', 'sending')"
    cancelled = tx.run(sql, why=why).rowcount
    sql = """update triggers set state = 'done', verdict = coalesce(verdict, 'dropped'),
                                 reason = concat_ws('; ', reason, cast(:why as text))
             where state in ('new', 'triage', 'queued') returning id"""
    closed = tx.values(sql, why=why)
    tx.run(
        """update inbox set state = 'read'
           where state <> 'read' and session_id in (select id from sessions where role = 'router')"""
    )
    tx.run(
        """update sessions set state = case role when 'worker' then 'suspended' else 'waiting' end, owner = null,
                               lease_until = null, fence = fence + 1, stale = stale or role = 'router'
           where state in ('ready', 'running', 'waiting')"""
    )
    return cancelled, closed


def withdrawn(tx: Tx) -> Withdrawn:
    return Withdrawn(
        tx.values("select id from keys where revoked"),
        tx.values("select distinct ref from triggers where kind = 'delete'"),
        tx.values(f"select id from triggers where author in {_ERASED_PEOPLE}"),
    )


def unerased_messages(tx: Tx, refs: list[str]) -> list[str]:
    sql = "select distinct ref from triggers where ref = any(:refs) and not erased and kind <> 'delete'"
    return tx.values(sql, refs=refs)


def unerased_authors(tx: Tx, trigger_ids: list[str]) -> list[str]:
    sql = f"select distinct author from triggers where id = any(:ids) and author not in {_ERASED_PEOPLE}"
    return tx.values(sql, ids=trigger_ids)
