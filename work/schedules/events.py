"""Spola's own events. They become Triggers like any other, when something listens for them."""

from datetime import UTC, datetime
from typing import Literal

from ports.events import Arrival, Data, Event, Place
from store.database import Tx, new_id
from store.intake import schedules, subscriptions, triggers
from store.tasks.workers import Worker
from work.schedules import patterns

Kind = Literal["worker_started", "worker_ended", "card_proposed", "card_decided", "card_merged", "space_changed"]


def emit(tx: Tx, kind: Kind, worker: Worker, text: str, seen_by: str | None = None) -> None:
    """Records an event for the Worker's audience, or for `seen_by` if it is about something published in a space."""
    listening = [subscription.pattern for subscription in subscriptions.to_events(tx)]
    listening += [schedule.pattern.text for schedule in schedules.waiting_for_events(tx)]
    if any(wanted.source == "system" and wanted.kind in ("", kind) for wanted in map(patterns.parse_filter, listening)):
        key = f"system:{new_id('trg')}"
        event = Event(
            source="system", kind=kind, key=key, ref=worker.id, lane="system", author="spola", text=text,
            at=datetime.now(UTC), automated=True, data=Data(worker=worker.id, repo=worker.repo or ""),
        )  # fmt: skip
        triggers.record(tx, Arrival(event, Place("nowhere", key, {}, seen_by or worker.audience)))
