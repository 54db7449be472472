"""The Triggers in a saved payload, mail, calendar or log, with no daemon and no model."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from config.errors import SpolaError, UsageError
from config.text import decode
from store.intake.triggers import Event
from triggers import payloads
from triggers.errors import BadPayload

_LARGEST_MAIL = 50 * 2**20
_LARGEST = 25 * 2**20


def events_in(
    file: Path, event: str | None, span: tuple[datetime, datetime], warn: Callable[[str], None]
) -> list[Event]:
    try:
        match file.suffix.lower():
            case ".log" | ".txt":
                return [_log(file)]
            case ".eml":
                from integrations.mail.parse import parse

                return [parse(_read(file, _LARGEST_MAIL)).event]
            case ".ics" | ".ical":
                from integrations.calendar.parse import events_in as occurrences

                found, problems = occurrences(_read(file, _LARGEST), *span)
                for problem in problems:
                    warn(problem)
                return found
        return _payload(_read(file, _LARGEST), event)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror or error}") from None
    except BadPayload as error:
        raise SpolaError(f"{file}: {error}") from None


def _read(file: Path, largest: int) -> bytes:
    with file.open("rb") as source:
        content = source.read(largest + 1)
    if len(content) > largest:
        raise BadPayload(f"it is larger than {largest // 2**20} MB")
    return content


def _log(file: Path) -> Event:
    from triggers.logs.excerpt import excerpt

    with file.open("rb") as source:
        text, at = excerpt(source), datetime.fromtimestamp(file.stat().st_mtime, UTC)
    return Event(
        source="ci", kind="ci_failed", key="", ref="", lane="", author="ci", title=file.name, text=text, at=at,
        automated=True,
    )  # fmt: skip


def _payload(content: bytes, event: str | None) -> list[Event]:
    from integrations.github import parse as github
    from integrations.slack import parse as slack

    try:
        payload = payloads.read(decode(content).encode())
    except UnicodeDecodeError as error:
        raise BadPayload(
            f"byte {error.start} is not UTF-8; save JSON as UTF-8, or name it .eml, .ics or .log"
        ) from None
    except BadPayload as error:
        raise BadPayload(f"{error}. A file not named .eml, .ics or .log is read as JSON") from None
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
