"""What every model adapter takes, gives and raises."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from config.models import ModelChoice
from kernel.models import wire
from store.entries import Message, Reply
from store.spend import Usage

Json = dict[str, Any]

# Stands in for a reply with no content, which no API takes back.
SILENCE = "(no action)"
CACHE = {"type": "ephemeral"}  # The mark without which Claude caches nothing.
_LONGEST_REASON = 500
_PORTABLE = re.compile(r"[A-Za-z0-9_-]{1,64}")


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


ErrorKind = Literal[
    "busy",  # It passes by itself.
    "late",  # No whole answer came in time.
    "garbled",  # The answer cannot be read. Another try may give a better one.
    "denied",  # An admin must mend the key or the account.
    "unusable",  # The settings name a model or an address that cannot work.
    "overflow",  # The context must be shorter.
    "rejected",  # The request itself is at fault.
    "refused",  # A content policy forbids it. The Caller turns this into a Reply.
]


class ModelError(Exception):
    """Its text gives the cause and the remedy, with no full stop."""

    def __init__(self, kind: ErrorKind, cause: str, retry_after: float = 0, remedy: str = "") -> None:
        super().__init__(f"{cause.rstrip('.')}. {remedy}" if remedy else cause)
        self.kind, self.cause, self.retry_after, self.remedy = kind, cause, retry_after, remedy
        self.usage: Usage | None = None  # What the provider counted all the same.
        self.may_have_run = False  # The provider may bill it, though no count came.
        self.about_images = False


def refused(reason: object) -> Reply:
    """Whatever the model wrote before it was stopped is left out."""
    said = " ".join(str(reason or "").split())[:_LONGEST_REASON]
    return Reply("", ending="refused", refusal=said or "The provider gave no reason.")


_bound_tool = wire.Kept[ToolSpec](lambda tool: [vars(tool)])


def prefix_of(choice: ModelChoice, prompt: Prompt) -> str:
    """Reasoning is bound to the model, system prompt and tools that it was written under."""
    bound = [wire.encode([choice.api, choice.name, prompt.system]), *map(_bound_tool, prompt.tools)]
    return hashlib.sha256(wire.array(bound)).hexdigest()[:16]


def portable(name: str) -> str:
    """A call's id or tool name as the hosted APIs take it back. Another model of the chain may have written any."""
    return name if _PORTABLE.fullmatch(name) else f"call_{hashlib.sha256(wire.encode(name)).hexdigest()[:16]}"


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
