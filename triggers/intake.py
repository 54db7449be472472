"""The one way in for every source's events, and for what a source then gathers about them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import structlog

from config.settings import Workspace
from ports.errors import ServiceError
from ports.events import Arrival, Event, Message, Trigger
from ports.mandate import Mandate
from ports.source import Origin
from store.database import Tx
from store.intake import triggers
from triggers import payloads
from work import places

log = structlog.get_logger()

RETRIES = 2


def record(tx: Tx, settings: Workspace, arrival: Arrival) -> str | None:
    """Returns the Trigger's id, or None if it was there already. Acknowledge the event only after the commit."""
    arrival = payloads.storable(arrival)
    # A build of no pull request has no conversation, so it is spoken of in the home channel if there is one.
    if arrival.event.build.sha and not arrival.place.address.get("number") and settings.chat_channel():
        arrival = replace(arrival, place=places.home(settings, arrival.place.key))
    trigger_id = triggers.record(tx, arrival)
    if trigger_id and arrival.settle:
        for piece in triggers.review_pieces(tx, arrival.event, skip_locked=True):  # Each keeps the others waiting.
            triggers.postpone(tx, piece.id, arrival.settle, failed=False)
    return trigger_id


def fold_review(tx: Tx, piece: Trigger) -> tuple[Trigger, Trigger] | None:
    """Makes the waiting notes parts of their review, or of the first of them if the review is not among them.

    Returns the review and its note, if that one note is all that it says.
    """
    waiting = triggers.review_pieces(tx, piece)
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


def keep_earlier(tx: Tx, request: Trigger, event: Event, origin: Origin) -> None:
    """Stores a message that never arrived. It gets a key of its own, so that the real event, if it is only late, is still acted on."""
    event = replace(event, key=f"{event.key}:context").with_data(Message(context=True))
    if trigger_id := triggers.record_in(tx, request.thread_id, request.audience, event):
        verified = replace(origin, audience=request.audience)
        triggers.claim(tx, triggers.get(tx, trigger_id), verified, None if origin.refusal else Mandate())
        triggers.judge(tx, trigger_id, "dropped", f"read from the thread's history, as context for {request.id}")


@contextmanager
def helpful_to(trigger: Trigger) -> Iterator[None]:
    """A rate limit is waited out, since it has a known end. Any other fault is retried twice, and then passed over."""
    try:
        yield
    except ServiceError as error:
        if error.retry_after or (not error.permanent and trigger.attempts < RETRIES):
            raise
        log.warning("a lookup was passed over", trigger=trigger.id, error=error)
