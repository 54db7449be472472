"""A chat's export as the lines of a replay: each message with the code policy's verdict and its context."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from config.settings import Workspace
from integrations import registry
from memory.chat import channel
from memory.chat.relevance import Said, rank
from ports import audience
from spola.control.replays.policy_replay import Line, rated


def lines_of(
    path: Path, settings: Workspace, bot: str | None, tell: Callable[[str], None]
) -> tuple[list[Line], list[str]]:
    """Also returns what could not be read."""
    problems: list[str] = []
    lines: dict[str, Line] = {}
    histories = defaultdict[str, _History](_History)
    exports = (registry.load(vendor).read_export(path, bot, problems) for vendor in registry.VENDORS if vendor.is_chat)
    messages = list(next(filter(None, exports)))
    for number, message in enumerate(messages):
        tell(f"message {number + 1:,} of {len(messages):,}")
        event, origin, line_id = message.event, message.origin, f"trg_{number}"
        if origin is None:
            lines[line_id] = Line(
                replace(event, text=""), audience.TEAM, line_id, "dropped", f"it is a notice ({event.text})"
            )
            continue
        earlier = histories[event.data.channel].add(channel.said(line_id, event, message.thread))
        context = [lines[found] for found in earlier]
        lines[line_id] = Line(event, origin.audience, line_id, *rated(event, origin, settings), context)
    return list(lines.values()), problems


class _History:
    """One channel's recent messages, and by their thread those that are older."""

    def __init__(self) -> None:
        self._recent: list[Said] = []
        self._older: dict[str | None, list[Said]] = defaultdict(list)

    def add(self, this: Said) -> list[str]:
        """Returns the ids of its context."""
        found = rank(this, self._older.get(this.thread, []) + self._recent)
        self._recent.append(this)
        if len(self._recent) > channel.WINDOW:
            oldest = self._recent.pop(0)
            self._older[oldest.thread].append(oldest)
        return found
