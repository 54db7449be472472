"""Earlier messages of a thread, fetched because they never arrived."""

from dataclasses import replace

from ports.mandate import Mandate
from store.database import Tx
from store.intake import triggers
from store.intake.triggers import Event, Origin, Trigger


def keep(tx: Tx, request: Trigger, event: Event, origin: Origin) -> None:
    """Under a key of its own, so that the real event, if it is only late, is still acted on."""
    event = replace(event, key=f"{event.key}:context", detail=event.detail | {"context": True})
    if trigger_id := triggers.record_in(tx, request.thread_id, request.audience, event):
        verified = replace(origin, audience=request.audience)
        triggers.claim(tx, triggers.get(tx, trigger_id), verified, None if origin.refusal else Mandate())
        triggers.judge(tx, trigger_id, "dropped", f"read from the thread's history, as context for {request.id}")


def known_refs(tx: Tx, thread_id: str) -> set[str]:
    return set(tx.values("select ref from triggers where thread_id = :id", id=thread_id))
