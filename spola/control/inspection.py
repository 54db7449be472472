"""The Triggers in a saved payload, mail, calendar or log, with no daemon and no model."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs

from config.errors import SpolaError, UsageError
from config.load import decode
from store.triggers import Event
from triggers.errors import BadPayload

_LARGEST = 50 * 2**20


def events_in(
    file: Path, event: str | None, span: tuple[datetime, datetime], warn: Callable[[str], None]
) -> list[Event]:
    try:
        if file.suffix.lower() in (".log", ".txt"):
            return [_log(file)]
        with file.open("rb") as source:
            content = source.read(_LARGEST + 1)
        if len(content) > _LARGEST:
            raise BadPayload(f"it is larger than {_LARGEST // 2**20} MB")
        match file.suffix.lower():
            case ".eml":
                from triggers.mail.parse import parse

                return [parse(content).event]
            case ".ics" | ".ical":
                from triggers.calendar.parse import events_in as occurrences

                found, problems = occurrences(content, *span)
                for problem in problems:
                    warn(problem)
                return found
        return _payload(content, event)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except BadPayload as error:
        raise SpolaError(f"{file}: {error}") from None


def _log(file: Path) -> Event:
    from kernel.excerpt import excerpt

    with file.open("rb") as source:
        text, at = excerpt(source), datetime.fromtimestamp(file.stat().st_mtime, UTC)
    return Event(
        source="ci",
        kind="ci_failed",
        key="",
        ref="",
        lane="",
        author="ci",
        title=file.name,
        text=text,
        at=at,
        automated=True,
    )


def _payload(content: bytes, event: str | None) -> list[Event]:
    from triggers.github import parse as github
    from triggers.slack import parse as slack

    try:
        text = decode(content)
        payload = json.loads(parse_qs(text)["payload"][0] if text.startswith("payload=") else text)
    except (ValueError, KeyError, RecursionError) as error:
        raise BadPayload(f"it is not valid JSON, nor named .eml, .ics or .log: {error}") from None
    if isinstance(payload, dict) and "type" not in payload:
        event = event or github.guess_event(payload)
    if event:
        arrival = github.parse(event.strip().lower(), payload)
    else:
        # Socket Mode wraps the same envelope in a frame.
        arrival = slack.parse(
            payload.get("payload") if isinstance(payload, dict) and "envelope_id" in payload else payload
        )
    return [arrival.event] if arrival else []
