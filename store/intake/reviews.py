"""A review's Triggers, which arrive one by one and are acted on as one."""

from ports.events import Event, Message, Trigger
from store.database import Tx
from store.intake import triggers

_WAITING = """select * from triggers
              where state = 'new' and lane = :lane and kind in ('review', 'note') and author = :author
                and detail -> 'review' = to_jsonb(cast(:review as bigint)) and marks -> 'handed_back' is null
              order by kind = 'review' desc, seq for no key update"""


def hold(tx: Tx, arrived: Event, seconds: float) -> None:
    """Each piece of a review keeps the others waiting a little longer."""
    review = arrived.message.review
    for piece in tx.all(Trigger, _WAITING + " skip locked", lane=arrived.lane, author=arrived.author, review=review):
        triggers.postpone(tx, piece.id, seconds, failed=False)


def fold(tx: Tx, piece: Trigger) -> tuple[Trigger, Trigger] | None:
    """Makes the waiting notes parts of their review, or of the first of them if the review is not among them.

    Returns the review and its note, if that one note is all that it says.
    """
    waiting = tx.all(Trigger, _WAITING, lane=piece.lane, author=piece.author, review=piece.message.review)
    if len(waiting) < 2:
        return None
    whole, *parts = waiting
    for part in parts:
        triggers.add_data(tx, part.id, Message(part_of=whole.id, parts=()))
        triggers.judge(tx, part.id, "dropped", f"it is a note of the review {whole.id}, and goes where that goes")
    # A note that was standing in for its review brings its own parts along.
    ids = (*(held for item in waiting for held in item.message.parts), *(part.id for part in parts))
    triggers.add_data(tx, whole.id, Message(parts=ids))
    triggers.postpone(tx, whole.id, 0, failed=False)
    return (whole, parts[0]) if len(ids) == 1 and not whole.text else None


def is_owed(tx: Tx, lane: str, reviewer: str) -> bool:
    """Whether a request for our review is on record here, with no review of ours since."""
    sql = """select exists (
                 select from triggers t
                 where lane = :lane and kind = 'review_requested' and detail ->> 'given_to' = :reviewer
                   and not exists (select from outbox o where o.thread_id = t.thread_id and o.kind = 'review'
                                     and o.state = 'sent' and o.created_at > t.received_at))"""
    return bool(tx.value(sql, lane=lane, reviewer=reviewer))
