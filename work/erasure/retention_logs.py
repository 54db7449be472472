"""Cuts erased and expired text out of session logs. Such a log loses its whole past."""

from store.database import Tx
from store.tasks import entries
from store.tasks.entries import Compaction, Note

_STUMP = Compaction((Note("The log before this point was erased."),), rebuilt=True)


def renew_those_naming(tx: Tx, ids: list[str]) -> None:
    """Their contexts start again from tables, at their next step."""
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
