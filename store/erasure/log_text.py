"""Searches and edits session logs. A `pattern` is a regular expression for PostgreSQL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from store.database import Tx
from store.tasks import entries, spills
from store.tasks.entries import Compaction, Note

Body = dict[str, Any]  # An entry as it is stored.


@dataclass(frozen=True)
class Line:
    seq: int
    at: datetime
    body: Body


def sessions_matching(tx: Tx, pattern: str, since: datetime) -> list[str]:
    """Returns their ids in the order in which sessions must be locked."""
    return tx.values(
        """select id from sessions s
           where (role = 'router' or updated_at >= :since or state in ('ready', 'running')) and exists (
               select from entries where session_id = s.id and at >= :since
                 and cast(cast(body as jsonb) as text) ~* :pattern)
           order by role, coalesce(root, id), root nulls first""",
        since=since, pattern=pattern,
    )  # fmt: skip


def matching_before(tx: Tx, worker_ids: list[str], pattern: str, before: datetime) -> list[Body]:
    sql = """select body from entries where session_id = any(:ids) and at < :before and cast(body as text) ~* :pattern
             order by at desc limit 200"""
    return tx.values(sql, ids=worker_ids, before=before, pattern=pattern)


def lines(tx: Tx, session_id: str, since: datetime) -> list[Line]:
    sql = "select seq, at, body from entries where session_id = :id and at >= :since order by seq"
    return tx.all(Line, sql, id=session_id, since=since)


def replace(tx: Tx, session_id: str, line: Line, body: Body) -> None:
    """Deletes and inserts, because Spola's database role may not update an entry."""
    tx.run("delete from entries where session_id = :id and seq = :seq", id=session_id, seq=line.seq)
    tx.insert("entries", session_id=session_id, seq=line.seq, kind=body["kind"], body=body, at=line.at)


def cut(tx: Tx, session_id: str, first: int = 0, note: str | None = None) -> None:
    """Deletes the entries from `first` up to the last compaction. A `note` is appended as that compaction.

    The last entry always stays, so that the log's numbers keep rising. Its readers rely on that.
    """
    if note:
        entries.append(tx, session_id, Compaction((Note(note),), rebuilt=True))
    sql = """delete from entries where session_id = :id and seq >= :first
               and seq < (select max(seq) from entries where session_id = :id and kind = 'compaction')"""
    tx.run(sql, id=session_id, first=first)


def change_spills(tx: Tx, session_id: str, change: Callable[[str], str]) -> None:
    sql = "select id, content from spills where session_id = :id and media_type = :text"
    for spill_id, content in tx.run(sql, id=session_id, text=spills.TEXT):
        if (kept := change(content.decode(errors="replace")).encode()) != content:
            tx.update("spills", spill_id, content=kept)


def delete_spills(tx: Tx, session_id: str) -> None:
    tx.run("delete from spills where session_id = :id", id=session_id)


def mark_matching_stale(tx: Tx, pattern: str) -> None:
    sql = """update sessions s set stale = true where not stale and exists (
                 select from entries where session_id = s.id and cast(body as text) ~ :pattern)"""
    tx.run(sql, pattern=pattern)


def set_flags(tx: Tx, session_id: str, *, tainted: bool, stale: bool) -> None:
    """A tainted log is still to be cut. A stale session rebuilds its context from tables at its next step."""
    tx.update("sessions", session_id, tainted=tainted, stale=stale)


def lock_tainted(tx: Tx) -> Sequence[tuple[str, bool, bool]]:
    """Each session's id, whether a run is using its log, and whether it is stale."""
    sql = """select id, state = 'running' or (role = 'router' and state = 'ready'), stale from sessions
             where tainted for no key update skip locked"""
    return tx.run(sql).all()


def count_tainted(tx: Tx) -> int:
    return int(tx.value("select count(*) from sessions where tainted"))
