"""Spola's own events. They become Triggers like any other, when something listens for them."""

from datetime import UTC, datetime
from typing import Literal

from ports.events import Arrival, Data, Event, Place
from store.database import Tx, new_id
from store.intake import subscriptions, triggers
from store.tasks.workers import Worker
from work.schedules import patterns, runs

Kind = Literal["worker_started", "worker_ended", "card_proposed", "card_decided", "card_merged", "space_changed"]


def emit(tx: Tx, kind: Kind, worker: Worker, text: str, seen_by: str | None = None) -> None:
    """Records an event for the Worker's audience, or for `seen_by` if it is about something published in a space."""
    wanted = (patterns.parse_filter(item.pattern) for item in subscriptions.to_events(tx))
    has_subscriber = any(item.source == "system" and item.kind in ("", kind) for item in wanted)
    if has_subscriber or runs.listens_for(tx, "system", kind):
        key = f"system:{new_id('trg')}"
        event = Event(
            source="system", kind=kind, key=key, ref=worker.id, lane="system", author="spola", text=text,
            at=datetime.now(UTC), automated=True, data=Data(worker=worker.id, repo=worker.repo or ""),
        )  # fmt: skip
        triggers.record(tx, Arrival(event, Place("nowhere", key, {}, seen_by or worker.audience)))
