"""Cuts erased and expired text out of session logs. A log cannot be edited, so it loses its whole past."""

from store import entries
from store.database import Tx
from store.entries import Compaction, Note

_STUMP = Compaction((Note("The log before this point was erased."),), rebuilt=True)


def taint_those_naming(tx: Tx, ids: list[str]) -> None:
    """In a prompt, a Trigger's or a Worker's id stands beside its text. A log's spills may hold that text too."""
    tainted = tx.values(
        """update sessions set tainted = true, stale = true where id in (
               select session_id from entries, regexp_matches(cast(body as text), '(trg_[a-z0-9]+|wrk_[a-z0-9]+)', 'g') m
               where m[1] in (select unnest(cast(:ids as text[])))) returning id""",
        ids=ids,
    )
    tx.run("delete from spills where session_id = any(:ids)", ids=tainted)


def renew_those_naming(tx: Tx, ids: list[str]) -> None:
    """Their contexts start again from tables, at their next step. A Worker's log stays as it is."""
    tx.run(
        """update sessions s set stale = true where not stale and exists (
               select from entries where session_id = s.id and cast(body as text) ~ :names)""",
        names="|".join(ids),
    )


def cut(tx: Tx) -> int:
    """Returns how many logs must wait, because a run is using them and has not yet rebuilt its context from tables."""
    for session_id, busy, stale in tx.run(
        """select id, state = 'running' or (role = 'router' and state = 'ready'), stale from sessions
           where tainted for no key update skip locked"""
    ).all():
        if busy and stale:
            continue
        if not busy:
            # It keeps the log's numbers rising, which its readers rely on.
            entries.append(tx, session_id, _STUMP)
        tx.run(
            """delete from entries where session_id = :id
                 and seq < (select max(seq) from entries where session_id = :id and kind = 'compaction')""",
            id=session_id,
        )
        tx.run("update sessions set tainted = false, stale = not :busy where id = :id", id=session_id, busy=busy)
    return int(tx.value("select count(*) from sessions where tainted"))
