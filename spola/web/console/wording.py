"""Numbers, times and steps, as a page words them."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from kernel.models.base import as_object
from kernel.spill import clip
from ports import audience
from spola.control.agent_cards import visible
from store.tasks.entries import Call, Reply

_SUBJECTS = ("command", "path", "title", "query", "url", "id", "text")


def ago(at: datetime, now: datetime) -> str:
    seconds = abs((now - at).total_seconds())
    if seconds < 60:
        return "just now" if at <= now else "in under a minute"
    size, unit = next(pair for pair in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= pair[0])
    span = f"{int(seconds / size + 0.1):,} {unit}"
    return f"{span} ago" if at <= now else f"in {span}"


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def compact(number: float) -> str:
    size, unit = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if number >= pair[0]), (1, ""))
    return f"{number / size:.1f}".removesuffix(".0") + unit


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def line(text: str | None, limit: int = 140) -> str:
    words = " ".join((text or "")[: limit * 8].split())
    return words if len(words) <= limit else f"{words[: limit - 1].rstrip()}…"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def seen_by(name: str) -> str:
    return name if name in (audience.TEAM, audience.PUBLIC) else name.partition(":")[0]


def subject(call: Call) -> str:
    arguments = as_object(call.arguments)
    return line(str(next((arguments[key] for key in _SUBJECTS if key in arguments), "")), 110)


def arguments(call: Call) -> dict[str, str]:
    given = as_object(call.arguments) or {"arguments": call.arguments}
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for key, value in given.items()
    }


def step(reply: Reply) -> str:
    return f"{reply.calls[-1].name} {subject(reply.calls[-1])}" if reply.calls else line(reply.text, 110)


def code(text: str) -> str:
    """A line of a diff. What a screen would drop, or let reorder the line, is spelled out."""
    return visible(text.removesuffix("\r"))


def thousands(number: int) -> str:
    return f"{number:,}"


_ALL: tuple[Callable[..., Any], ...] = (
    ago, dollars, compact, counted, line, sentence, seen_by, subject, arguments, step, code, thousands, clip,
)  # fmt: skip
FILTERS = {function.__name__: function for function in _ALL}
