"""The one way in for every source's events."""

from dataclasses import replace

from config.settings import Workspace
from ports.events import Arrival
from store.database import Tx
from store.intake import reviews, triggers
from triggers import payloads
from work.delivery import places


def record(tx: Tx, settings: Workspace, arrival: Arrival) -> str | None:
    """Returns the Trigger's id, or None if it was there already. Acknowledge the event only after the commit."""
    arrival = payloads.storable(arrival)
    # A build of no pull request has no conversation, so it is spoken of in the home channel if there is one.
    if arrival.event.build.sha and not arrival.place.address.get("number") and settings.chat_channel():
        arrival = replace(arrival, place=places.home(settings, arrival.place.key))
    trigger_id = triggers.record(tx, arrival)
    if trigger_id and arrival.settle:
        reviews.hold(tx, arrival.event, arrival.settle)
    return trigger_id
