"""A GitHub webhook into a Trigger. The poller hands its findings in here too, so both give the same keys."""

from typing import Any

import structlog

from integrations.github.events import builds, conversation
from integrations.github.events.fields import Json
from ports.errors import BadPayload
from ports.events import Arrival
from triggers import payloads

log = structlog.get_logger()


def parse(event: str, payload: Any) -> Arrival | None:
    if not isinstance(payload, dict):
        raise BadPayload("a GitHub payload is a JSON object")
    try:
        reader = conversation.READERS.get(event) or builds.READERS.get(event)
        arrival = reader(payload) if reader else None
        return payloads.storable(arrival) if arrival else None
    except KeyError as error:
        raise BadPayload(f"the {event} event lacks the field {error}") from None
    except (TypeError, AttributeError, ValueError, IndexError, OverflowError) as error:
        raise BadPayload(f"the {event} event has a field of the wrong form: {error}") from None


def parse_listed(event: str, payload: Json) -> Arrival | None:
    """For an item of a list that we fetched. One that cannot be read costs none of the others."""
    try:
        return parse(event, payload)
    except BadPayload as error:
        log.warning("an item from GitHub was skipped", error=error)
        return None


def guess_event(payload: Json) -> str | None:
    """The event's name travels in a header, which a saved payload has lost."""
    marks = {
        "workflow_job": "workflow_job", "workflow_run": "workflow_run", "check_run": "check_run",
        "check_suite": "check_suite", "review": "pull_request_review", "context": "status", "pusher": "push",
    }  # fmt: skip
    if "comment" in payload:
        return "pull_request_review_comment" if "pull_request" in payload else "issue_comment"
    marks |= {"pull_request": "pull_request", "issue": "issues", "zen": "ping", "installation": "installation"}
    return next((event for key, event in marks.items() if key in payload), None)
