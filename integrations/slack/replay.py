"""The messages of an export, with what the source would have verified about each."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from integrations.base import Exported
from integrations.slack import export
from integrations.slack.parse import SlackMessage, from_history
from integrations.slack.source import names_of
from ports import audience
from ports.errors import BadPayload
from ports.events import Event, Message
from ports.source import Origin


def messages(path: Path, bot: str | None, problems: list[str]) -> Iterator[Exported]:
    read = export.read(path)
    problems += read.problems
    named_so = {user_id for user_id, user in read.users.items() if "spola" in map(str.lower, names_of(user))}
    ours = {bot} if bot else named_so
    for channel_id, message in read.messages:
        channel, ts = read.channels[channel_id], message["ts"]
        user = read.users.get(message.get("user", "")) or {"profile": message.get("user_profile")}
        names = names_of(user)
        where = Message(channel=channel_id, channel_name=channel["name"], handles=tuple(names), message_id=ts)
        try:
            event = from_history("export", "export", message)
        except BadPayload as error:
            problems.append(f"{channel['name']}: {error}")
            continue
        if event is None:
            at, kind = datetime.fromtimestamp(float(ts), UTC), str(message.get("subtype"))
            notice = Event(
                source="slack", kind="notice", key="", ref="", lane="", author="", text=kind, at=at, data=where
            )
            yield Exported(notice, None, ts)
            continue
        event = replace(event, author_name=next(iter(names), event.author_name)).with_data(where)
        is_closed = any(channel.get(flag) for flag in ("is_private", "is_im", "is_mpim"))
        is_guest = user.get("is_restricted") or user.get("is_ultra_restricted")
        origin = Origin(
            audience.private(channel_id) if is_closed else audience.TEAM,
            event.author_name,
            own=event.author in ours,
            watched=True,
            addressed=bool(channel.get("is_im")) or not ours.isdisjoint(SlackMessage.of(event).mentions),
            refusal="guests may not command Spola" if is_guest else None,
        )
        yield Exported(event, origin, message.get("thread_ts") or ts)
