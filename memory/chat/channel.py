"""A channel's recent messages, ranked for one of them."""

from memory.chat.relevance import Said, rank
from ports import vendors
from ports.events import Event, Trigger
from store.database import Tx
from store.intake import triggers

WINDOW = 200


def said(said_id: str, event: Event, thread: str) -> Said:
    names = tuple(filter(None, (event.author_name, *event.message.handles)))
    return Said(said_id, event.author, names, event.text, event.at, thread)


def related(tx: Tx, trigger: Trigger) -> list[str]:
    """The ids of up to five, most relevant first. A reply in a thread has that thread for its context."""
    if not vendors.of(trigger.source).is_chat or trigger.message.in_thread or trigger.kind == "reaction":
        return []
    this, *earlier = (said(t.id, t, t.thread_id) for t in (trigger, *triggers.recent_in_channel(tx, trigger, WINDOW)))
    return rank(this, earlier)
