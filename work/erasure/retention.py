"""Removes content that is older than `retention.keep`. Ids, authors, times, costs and the memory stay, and nothing is sent."""

from collections.abc import Collection
from datetime import datetime, timedelta
from pathlib import Path

from store import cards, workspaces
from store.database import Database, Tx
from store.tasks import workers
from work.erasure import erasure, erasure_files, retention_logs

_BATCH = 500
_ENDED = "('done', 'failed', 'stopped')"
# A Worker is over when nothing can wake it, and nothing of its own waits to be decided or sent.
_OVER = f"""s.state in {_ENDED} and s.updated_at < :before
    and (w.pull_state is distinct from 'open' or s.state = 'stopped')
    and not exists (select from cards where worker_id = w.id and proposal ->> 'url' is null
                      and state in ('draft', 'proposed', 'reviewing', 'conflicted'))
    and not exists (select from outbox where worker_id = w.id and state in ('held', 'pending', 'sending'))"""


class Housekeeping:
    """Also with no retention set it finishes erasures, whose logs were in use at the time."""

    interval = 60.0

    def __init__(self, database: Database, workspace: str, keep: float | None, home: Path | None = None) -> None:
        self._database, self._workspace, self._keep, self._home = database, workspace, keep, home

    def poll(self) -> None:
        more = True
        while more:
            with self._database.tx(self._workspace) as tx:
                more = bool(self._keep and expire(tx, tx.value("select now()") - timedelta(seconds=self._keep)))
            with self._database.tx(self._workspace) as tx:
                retention_logs.cut(tx)
        if self._home and self._keep:
            self._remove_clones(workers.folder_of(self._home, self._workspace, ""))

    def _remove_clones(self, folder: Path) -> None:
        with self._database.tx(self._workspace) as tx:
            expired = tx.values(
                f"""select id from workers join sessions using (workspace, id)
                    where id = any(:ids) and expired and state in {_ENDED}""",
                ids=[clone.name for clone in folder.glob("wrk_*")],
            )  # fmt: skip
        for worker_id in expired:
            erasure_files.remove(folder / worker_id)


class Unattended:
    """Retention also holds for the workspaces that are in the database and not in the settings."""

    interval = 3600.0

    def __init__(self, database: Database, served: Collection[str], keep: float, home: Path | None = None) -> None:
        self._database, self._served, self._keep, self._home = database, served, keep, home

    def poll(self) -> None:
        for workspace in workspaces.stored(self._database):
            if workspace not in self._served:
                Housekeeping(self._database, workspace, self._keep, self._home).poll()


def expire(tx: Tx, before: datetime) -> int:
    """One batch. Returns how many Workers and Triggers it took."""
    over = tx.values(
        f"""select id from workers w join sessions s using (workspace, id) where not w.expired and {_OVER}
            limit :batch for no key update of s skip locked""",
        before=before, batch=_BATCH,
    )  # fmt: skip
    erasure.blank_workers(tx, over, "a task whose content has expired", expired=True)
    erasure.discard_work(tx, over)
    old = tx.values(
        """select id from triggers t where not erased and received_at < :before and state in ('done', 'failed')
             and thread_id not in (select thread_id from workers where not expired)
             and not exists (select from subscriptions f join workers w on w.id = f.worker_id
                             where f.thread_id = t.thread_id and not w.expired)
             and not exists (select from inbox where trigger_id = t.id and state <> 'read' and not quiet)
             and not exists (select from outbox where trigger_id = t.id and state in ('held', 'pending', 'sending'))
           limit :batch for no key update skip locked""",
        before=before, batch=_BATCH,
    )  # fmt: skip
    erasure.blank_triggers(tx, old, "its content has expired", keep_reason=False)
    decided = """select id from cards where worker_id is null and title <> '' and created_at < :before
                   and state not in ('proposed', 'reviewing') limit :batch"""
    cards.blank(tx, tx.values(decided, before=before, batch=_BATCH))
    for statement in (
        # A summary carries old text forward, so a Router's context starts afresh when its oldest entry expires.
        """update sessions s set tainted = true, stale = true where role = 'router' and not tainted
             and (select at from entries where session_id = s.id order by seq limit 1) < :before""",
        "delete from spills where session_id in (select id from sessions where role = 'router' and tainted)",
        "update schedules set text = '' where state in ('done', 'removed') and text <> '' and created_at < :before",
    ):
        tx.run(statement, before=before)
    tx.run(
        """update threads set address = address || '{"subject": ""}'
           where source = 'email' and id in (select thread_id from triggers where id = any(:ids))
             and not exists (select from triggers where thread_id = threads.id and not erased)""",
        ids=old,
    )
    return len(over) + len(old)
