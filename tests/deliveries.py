"""An attempt to send something, as the outbox hands it to a Channel or a Forge."""

from datetime import UTC, datetime

from ports.channel import Delivery


def delivery(place=None, about=None, **given):
    usual = {
        "id": "out_1", "created_at": datetime.now(UTC), "uncertain": False, "in_its_thread": True, "saved": {},
        "save": lambda part: None, "opened": lambda place, part: None, "command": "`spola outbox show out_1`",
    }  # fmt: skip
    return Delivery(place=place, about=about, **usual | given)
