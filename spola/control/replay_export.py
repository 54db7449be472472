"""A Slack export as the lines of a replay: each message with the code policy's verdict and its context."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from config.settings import Workspace
from integrations.slack import export
from integrations.slack.parse import from_history
from integrations.slack.source import names_of
from memory import channel
from memory.relevance import Said, rank
from ports import audience
from spola.control.replays.policy_replay import Line, rated
from store.intake.triggers import Event, Origin
from triggers.errors import BadPayload

Json = Mapping[str, Any]


def lines_of(
    path: Path, settings: Workspace, bot: str | None, tell: Callable[[str], None]
) -> tuple[list[Line], list[str]]:
    """Also returns what could not be read."""
    read = export.read(path)
    named_so = {user_id for user_id, user in read.users.items() if "spola" in {n.lower() for n in names_of(user)}}
    ours, problems = {bot} if bot else named_so, list(read.problems)
    lines: dict[str, Line] = {}
    histories = defaultdict[str, _History](_History)
    for number, (channel_id, message) in enumerate(read.messages, 1):
        tell(f"message {number:,} of {len(read.messages):,}")
        about, line_id = read.channels[channel_id], f"trg_{len(lines)}"
        try:
            event = from_history("export", "export", message)
        except BadPayload as error:
            problems.append(f"{about['name']}: {error}")
            continue
        if event is None:
            lines[line_id] = _notice(line_id, message, about)
            continue
        user = read.users.get(message.get("user", "")) or {"profile": message.get("user_profile")}
        names = names_of(user)
        detail = event.detail | {"channel": channel_id, "channel_name": about["name"], "handles": names}
        event = replace(event, author_name=next(iter(names), event.author_name), detail=detail)
        origin, root = _origin(event, about, user, ours), message.get("thread_ts") or message["ts"]
        this = channel.said(line_id, event.author, event.author_name, event.text, event.at, detail, root)
        context = [lines[found] for found in histories[channel_id].add(this)]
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


def _notice(line_id: str, message: Json, about: Json) -> Line:
    blank = Event(
        source="slack", kind="notice", key="", ref="", lane="", author="", text="",
        at=datetime.fromtimestamp(float(message["ts"]), UTC), detail={"ts": message["ts"], "channel_name": about["name"]},
    )  # fmt: skip
    return Line(blank, audience.TEAM, line_id, "dropped", f"it is a notice ({message.get('subtype')})")


def _origin(event: Event, about: Json, user: Json, ours: Collection[str]) -> Origin:
    closed = any(about.get(flag) for flag in ("is_private", "is_im", "is_mpim"))
    return Origin(
        audience.private(event.detail["channel"]) if closed else audience.TEAM,
        event.author_name,
        own=event.author in ours,
        watched=True,
        addressed=bool(about.get("is_im")) or any(mention in ours for mention in event.detail["mentions"]),
        refusal="guests may not command Spola"
        if user.get("is_restricted") or user.get("is_ultra_restricted")
        else None,
    )
