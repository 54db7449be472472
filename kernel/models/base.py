"""What every model adapter takes, gives and raises."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, Protocol

from config.models import ModelChoice
from store.entries import Message, Reply
from store.spend import Usage

Json = dict[str, Any]

# Stands in for a reply with no content, which no API takes back.
SILENCE = "(no action)"
_OVERFLOW = re.compile(
    r"too long|context.{0,12}(length|window|size|limit)|maximum context|too many tokens|request_too_large",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class Prompt:
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    cache_key: str


class Model(Protocol):
    def complete(self, prompt: Prompt, max_output: int) -> tuple[Reply, Usage]: ...


class ModelError(Exception):
    """`busy` passes by itself; `denied` needs an admin; `overflow` needs less context; `rejected` is our request."""

    def __init__(
        self, kind: Literal["busy", "denied", "overflow", "rejected"], message: str, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


def error_for(status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    message = f"the model's API answered {status}: {body[:400]}"
    if status in (401, 402, 403, 404) or "insufficient_quota" in body or "credit balance" in body:
        return ModelError("denied", message)
    if status in (408, 409, 429) or status >= 500:
        return ModelError("busy", message, _retry_after(headers.get("retry-after", "")))
    return ModelError("overflow" if status == 413 or _OVERFLOW.search(body) else "rejected", message)


def _retry_after(header: str) -> float:
    try:
        seconds = (
            float(header)
            if header[:1].isdigit()
            else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
    except (TypeError, ValueError):
        return 0
    return min(max(seconds, 0), 3600)


def prefix_of(choice: ModelChoice, prompt: Prompt) -> str:
    """Reasoning is bound to the model, system prompt and tools that it was written under."""
    bound = [
        choice.api,
        choice.name,
        prompt.system,
        [(tool.name, tool.description, tool.schema) for tool in prompt.tools],
    ]
    return hashlib.sha256(json.dumps(bound).encode()).hexdigest()[:16]


def call_ids(given: Iterable[object], prompt: Prompt) -> list[str]:
    """Local servers leave ids out, or repeat them. Results are matched by id, so each must be new."""
    used = {call.id for message in prompt.messages if isinstance(message, Reply) for call in message.calls}
    ids = []
    for candidate in given:
        fresh = isinstance(candidate, str) and candidate and candidate not in used
        ids.append(str(candidate) if fresh else f"call_{secrets.token_hex(8)}")
        used.add(ids[-1])
    return ids


def as_object(arguments: str) -> Json:
    """A call's arguments as the APIs take them back: an object, even where the model wrote none."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
