"""Finds the content that is older than a given time, and that no unfinished work needs."""

from datetime import datetime

from store import cards
from store.database import Tx

_BATCH = 500


def finished_workers(tx: Tx, before: datetime) -> list[str]:
    """Locks one batch. Nothing can wake these Workers, and nothing of theirs waits to be decided or sent."""
    return tx.values(
        f"""select id from workers w join sessions s using (workspace, id)
            where not w.expired and s.state in ('done', 'failed', 'stopped') and s.updated_at < :before
              and (w.pull_state is distinct from 'open' or s.state = 'stopped')
              and not exists (select from cards where worker_id = w.id and proposal ->> 'url' is null and {cards.IS_OPEN})
              and not exists (select from outbox where worker_id = w.id and state in ('pending', 'sending'))
            limit {_BATCH} for no key update of s skip locked""",
        before=before,
    )


def unused_triggers(tx: Tx, before: datetime) -> list[str]:
    """Locks one batch. No Worker that still has its content works in or follows their threads."""
    return tx.values(
        f"""select id from triggers t where not erased and received_at < :before and state in ('done', 'failed')
              and thread_id not in (select thread_id from workers where not expired)
              and not exists (select from subscriptions f join workers w on w.id = f.worker_id
                              where f.thread_id = t.thread_id and not w.expired)
              and not exists (select from inbox where trigger_id = t.id and state <> 'read' and not quiet)
              and not exists (select from outbox where trigger_id = t.id and state in ('pending', 'sending'))
            limit {_BATCH} for no key update skip locked""",
        before=before,
    )


def blank_the_rest(tx: Tx, before: datetime, expired_triggers: list[str]) -> None:
    """Decided cards of no Worker, the Routers' logs, ended schedules, and the subjects of emptied mail chains."""
    decided = f"""select id from cards where worker_id is null and title <> '' and created_at < :before
                    and state not in ('proposed', 'reviewing') limit {_BATCH}"""
    cards.blank(tx, tx.values(decided, before=before))
    for statement in (
        # A summary carries old text forward, so a Router's context starts afresh when its oldest entry expires.
        """update sessions s set tainted = true, stale = true where role = 'router' and not tainted
             and (select at from entries where session_id = s.id order by seq limit 1) < :before""",
        "delete from spills where session_id in (select id from sessions where role = 'router' and tainted)",
        "update schedules set text = '' where state in ('done', 'removed') and text <> '' and created_at < :before",
        """update threads set address = address || '{"subject": ""}'
           where jsonb_exists(address, 'subject') and id in (select thread_id from triggers where id = any(:ids))
             and not exists (select from triggers where thread_id = threads.id and not erased)""",
    ):
        tx.run(statement, before=before, ids=expired_triggers)


def expired_among(tx: Tx, worker_ids: list[str]) -> list[str]:
    sql = """select id from workers join sessions using (workspace, id)
             where id = any(:ids) and expired and state in ('done', 'failed', 'stopped')"""
    return tx.values(sql, ids=worker_ids)
