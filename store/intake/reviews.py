"""A review's Triggers, which arrive one by one and are acted on as one."""

from ports.events import Event, Trigger
from store.database import Tx

_WAITING = """select * from triggers
              where state = 'new' and lane = :lane and kind in ('review', 'note') and author = :author
                and detail -> 'review' = to_jsonb(cast(:review as bigint)) and marks -> 'handed_back' is null
              order by kind = 'review' desc, seq for no key update"""


def waiting(tx: Tx, piece: Event, skip_locked: bool = False) -> list[Trigger]:
    """Locks the pieces of its review that have not been judged, with the review itself first."""
    sql = _WAITING + " skip locked" * skip_locked
    return tx.all(Trigger, sql, lane=piece.lane, author=piece.author, review=piece.message.review)


def is_owed(tx: Tx, lane: str, reviewer: str) -> bool:
    """Whether a request for our review is on record here, with no review of ours since."""
    sql = """select exists (
                 select from triggers t
                 where lane = :lane and kind = 'review_requested' and detail ->> 'given_to' = :reviewer
                   and not exists (select from outbox o where o.thread_id = t.thread_id and o.kind = 'review'
                                     and o.state = 'sent' and o.created_at > t.received_at))"""
    return bool(tx.value(sql, lane=lane, reviewer=reviewer))
