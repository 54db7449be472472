"""Halts whatever a backup caught under way. Any of it may have been finished since, so none of it goes on by itself."""

from dataclasses import dataclass

from store import workspaces
from store.database import Tx
from store.tasks import inbox, workers

_WHY = "it was under way in a restored backup, and may have been dealt with since"
_TO_A_WORKER = (
    "Spola was restored from a backup, so your log may lack your latest steps, and what you were sending was cancelled. "
    "Look at what is already pushed or posted before you do it again."
)


@dataclass(frozen=True)
class Halted:
    workspace: str
    cancelled_sends: int
    closed_triggers: list[str]
    suspended_workers: list[str]


def halt(tx: Tx) -> Halted:
    """`restored_at` does the same for events that arrive later; see spola_predates_restore in the schema."""
    workspaces.ensure(tx)
    tx.run("update workspaces set paused = true, restored_at = clock_timestamp()")
    sends = tx.run(
        "update outbox set state = 'cancelled', error = :why where state in ('held', 'pending', 'sending')", why=_WHY
    ).rowcount
    closed = tx.values(
        """update triggers set state = 'done', verdict = coalesce(verdict, 'dropped'),
                               reason = concat_ws('; ', reason, cast(:why as text))
           where state in ('new', 'triage', 'queued') returning id""",
        why=_WHY,
    )
    tx.run(
        """update inbox set state = 'read'
           where state <> 'read' and session_id in (select id from sessions where role = 'router')"""
    )
    live = [worker.id for worker in workers.live(tx)]
    tx.run(
        """update sessions set state = case role when 'worker' then 'suspended' else 'waiting' end, owner = null,
                               lease_until = null, fence = fence + 1, stale = stale or role = 'router'
           where state in ('ready', 'running', 'waiting')"""
    )
    for worker_id in live:
        inbox.post(tx, worker_id, _TO_A_WORKER)
    return Halted(tx.workspace, sends, closed, live)
