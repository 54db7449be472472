"""Earlier messages of a thread, fetched because they never arrived."""

from dataclasses import replace

from ports.events import Event, Message, Trigger
from ports.mandate import Mandate
from ports.source import Origin
from store.database import Tx
from store.intake import triggers


def keep(tx: Tx, request: Trigger, event: Event, origin: Origin) -> None:
    """Under a key of its own, so that the real event, if it is only late, is still acted on."""
    event = replace(event, key=f"{event.key}:context").with_data(Message(context=True))
    if trigger_id := triggers.record_in(tx, request.thread_id, request.audience, event):
        verified = replace(origin, audience=request.audience)
        triggers.claim(tx, triggers.get(tx, trigger_id), verified, None if origin.refusal else Mandate())
        triggers.judge(tx, trigger_id, "dropped", f"read from the thread's history, as context for {request.id}")
