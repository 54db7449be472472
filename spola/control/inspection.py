"""The Triggers in a saved payload, with no daemon and no model."""

import json
from pathlib import Path

from config.errors import SpolaError, UsageError
from config.load import decode
from store.triggers import Event
from triggers.errors import BadPayload
from triggers.slack.parse import parse

_LARGEST = 25 * 2**20


def events_in(file: Path) -> list[Event]:
    try:
        with file.open("rb") as source:
            content = source.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if len(content) > _LARGEST:
        raise SpolaError(f"{file} is larger than {_LARGEST // 2**20} MB")
    try:
        payload = json.loads(decode(content))
        # Socket Mode wraps the same envelope in a frame.
        arrival = parse(payload["payload"] if isinstance(payload, dict) and "envelope_id" in payload else payload)
    except (ValueError, KeyError, RecursionError) as error:
        raise SpolaError(f"{file} is not valid JSON: {error}") from None
    except BadPayload as error:
        raise SpolaError(f"{file}: {error}") from None
    return [arrival.event] if arrival else []
