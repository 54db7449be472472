"""Slack's payloads as events with plain text. It needs no network, so the edge can commit and answer at once."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from integrations.slack.markup import CARD_ACTION
from ports import audience
from ports.channel import Json
from ports.errors import BadPayload
from ports.events import Arrival, Event, File, Message, Place
from triggers import payloads

# Subtypes that carry something that somebody said. The rest are housekeeping: joins, topics, pins.
_SPOKEN = {None, "file_share", "thread_broadcast", "bot_message", "me_message"}
METADATA_TYPE = "spola_post"  # Each post of ours carries it.

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<@(\w+)(?:\|[^<>]*)?>")


class SlackMessage(Message):
    team: str = ""
    ts: str = ""
    channel_type: str | None = None
    shared: bool = False
    mentions: tuple[str, ...] = ()
    app_mention: bool = False
    our_users: tuple[str | None, ...] = ()
    user_team: str | None = None
    metadata_type: str | None = None
    reacts_to: str = ""  # The ref of a reaction's message.

    @property
    def is_our_post(self) -> bool:
        return self.metadata_type == METADATA_TYPE


def parse(envelope: Any) -> Arrival | None:
    if not isinstance(envelope, dict) or not isinstance(envelope.get("type"), str):
        raise BadPayload("a Slack payload is a JSON object with a type")
    if envelope["type"] not in ("event_callback", "block_actions"):
        return None
    try:
        arrival = _event(envelope, envelope["event"]) if envelope["type"] == "event_callback" else _button(envelope)
        return arrival and payloads.storable(arrival)
    except KeyError as error:
        raise BadPayload(f"the Slack event lacks the field {error}") from None
    except (TypeError, AttributeError, ValueError, OverflowError, OSError, RecursionError, IndexError) as error:
        raise BadPayload(f"the Slack event has a field of the wrong form: {error}") from None


def _event(envelope: Json, event: Json) -> Arrival | None:
    if event["type"] == "reaction_added" and event["item"].get("type") == "message":
        said = {"ts": event["item"]["ts"], "user": event["user"], "text": f":{event['reaction']}:"}
        arrival = _arrival(envelope, event | {"channel": event["item"]["channel"]}, said)
        key = f"{arrival.event.key}:reaction:{event['user']}:{event['reaction']}"
        at, data = _time(event.get("event_ts") or said["ts"]), SlackMessage(reacts_to=arrival.event.ref)
        return _as(arrival, data, kind="reaction", key=key, ref=key, at=at)
    if event["type"] not in ("message", "app_mention"):
        return None
    subtype = event.get("subtype")
    message = event["message"] if subtype == "message_changed" else event
    # Deleting a thread's root leaves a tombstone in its place, and arrives as a change.
    if subtype == "message_deleted" or message.get("subtype") == "tombstone":
        gone = event.get("previous_message") or {}
        kept = {key: gone[key] for key in ("user", "bot_id", "thread_ts") if key in gone}
        arrival = _arrival(envelope, event, kept | {"ts": event.get("deleted_ts") or gone.get("ts") or message["ts"]})
        return _as(
            arrival, kind="delete", key=f"{arrival.event.key}:delete", at=_time(event.get("event_ts") or event["ts"])
        )
    if message.get("subtype") not in _SPOKEN:
        return None
    arrival = _arrival(envelope, event, message)
    if subtype != "message_changed" and not message.get("edited"):
        return arrival
    # One edit arrives twice, as a change and as a mention again. Both carry the time of the edit.
    when = (message.get("edited") or {}).get("ts") or event.get("event_ts") or event["ts"]
    same_words = "previous_message" in event and event["previous_message"].get("text") == message.get("text")
    key = f"{arrival.event.key}:{'preview' if same_words else 'edit'}:{when}"
    return _as(arrival, Message(same_words=same_words), kind="edit", key=key, at=_time(when))


def _button(payload: Json) -> Arrival | None:
    """Pressing a card's button is saying its value, in the card's thread. It meets the same checks as typing it."""
    pressed, container = payload["actions"][0], payload.get("container") or {}
    if not pressed["action_id"].startswith(CARD_ACTION):
        return None
    message, user = payload.get("message") or {}, payload["user"]
    root = message.get("thread_ts") or container.get("thread_ts") or message.get("ts") or container["message_ts"]
    said = {
        "ts": pressed["action_ts"],
        "thread_ts": root,
        "user": user["id"],
        "user_team": user.get("team_id"),
        "text": pressed["value"],
    }
    event = {"type": "app_mention", "channel": (payload.get("channel") or {}).get("id") or container["channel_id"]}
    arrival = _arrival({"team_id": (payload.get("team") or {}).get("id") or user["team_id"]}, event, said)
    key = f"{arrival.event.key}:button:{user['id']}"
    return _as(arrival, kind="button", key=key, ref=key)


def from_history(team: str, channel: str, message: Json) -> Event | None:
    """A message as conversations.replies gives it."""
    if message.get("subtype") not in _SPOKEN:
        return None
    event = {key: value for key, value in message.items() if key != "edited"} | {"type": "message", "channel": channel}
    arrival = parse({"type": "event_callback", "team_id": team, "event": event})
    return arrival.event if arrival else None


def _as(arrival: Arrival, data: Message | None = None, **changes: Any) -> Arrival:
    return replace(arrival, event=replace(arrival.event, **changes).with_data(data or Message()))


def _time(ts: str) -> datetime:
    return datetime.fromtimestamp(float(ts), UTC)


def _name(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= 64 or not value.isprintable():
        raise ValueError(f"{str(value)[:80]!r} is not a Slack id")
    return value


def _installation(envelope: Json, event: Json) -> object:
    """In a shared channel `team_id` may be the other side's, and one message can come under each."""
    for grant in envelope.get("authorizations") or []:
        if where := grant.get("enterprise_id" if grant.get("is_enterprise_install") else "team_id"):
            return where
    return envelope.get("team_id") or event["team"]


def _arrival(envelope: Json, event: Json, message: Json) -> Arrival:
    team, channel, ts = _name(_installation(envelope, event)), _name(event["channel"]), _name(message["ts"])
    root, ref = _name(message.get("thread_ts") or ts), f"slack:{team}:{channel}:{ts}"
    automated = (
        bool(message.get("bot_id")) or message.get("subtype") == "bot_message" or message.get("user") == "USLACKBOT"
    )
    shared = bool(envelope.get("is_ext_shared_channel"))
    channel_type = event.get("channel_type") or ("im" if channel.startswith("D") else None)
    ours = tuple(item.get("user_id") for item in envelope.get("authorizations") or [] if item.get("is_bot"))
    mentioned, is_app_mention = tuple(mentions(message)), event["type"] == "app_mention"
    data = SlackMessage(
        team=team,
        channel=channel,
        channel_type=channel_type,
        shared=shared,
        ts=ts,
        message_id=ts,
        in_thread=root != ts,
        words=own_words(message),
        mentions=mentioned,
        app_mention=is_app_mention,
        addressed=is_app_mention or channel_type == "im" or any(user in ours for user in mentioned),
        our_users=ours,
        user_team=message.get("user_team") or message.get("team"),
        bot_id=message.get("bot_id") or "",
        metadata_type=(message.get("metadata") or {}).get("event_type"),
        files=tuple(_file(file) for file in message.get("files") or [] if file.get("filetype") != "email"),
    )
    # Until Slack has said what kind of channel this is, it counts as private.
    seen_by = audience.TEAM if data.channel_type == "channel" else audience.private(f"slack:{channel}")
    return Arrival(
        Event(
            source="slack", kind="message", key=ref, ref=ref, lane=f"slack:{channel}",
            author=_name(message.get("user") or message.get("bot_id") or "unknown"),
            author_name=str(message.get("username") or (message.get("bot_profile") or {}).get("name") or ""),
            text=flatten(message), at=_time(ts), automated=automated, data=data,
        ),
        Place(
            "slack", f"slack:{team}:{channel}:{root}", {"channel": channel, "thread_ts": root},
            audience.outside(f"slack:{channel}") if shared else seen_by,
        ),
    )  # fmt: skip


def _file(file: Json) -> File:
    return File(
        id=str(file.get("id") or ""),
        name=str(file.get("name") or file.get("title") or "a file"),
        type=str(file.get("mimetype") or ""),
        url=str(file.get("url_private_download") or file.get("url_private") or ""),
    )


def plain(mrkdwn: str) -> str:
    def token(match: re.Match[str]) -> str:
        target, label = match[1], match[2]
        if target[0] in "@#":
            return target[0] + (label if label and target[0] == "#" else target[1:])
        if target[0] == "!":
            return label or f"@{target[1:]}"
        return target if not label or label == target else f"{label} ({target})"

    return _TOKEN.sub(token, mrkdwn).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def mentions(message: Json) -> list[str]:
    """Whom the author addresses. A name in code, or in a message that they forward, does not count."""
    return _MENTION.findall(re.sub(r"```.*?```|`[^`\n]*`", "", message.get("text") or "", flags=re.DOTALL))


def own_words(message: Json) -> str:
    return plain(message.get("text") or "").strip()


def flatten(message: Json) -> str:
    lines = [own_words(message)]
    # Rich text only restates `text`. Other blocks are the message, and `text` is its notification.
    lines += _block_texts([b for b in message.get("blocks") or [] if b.get("type") != "rich_text" or not lines[0]])
    for attachment in message.get("attachments") or []:
        lines += _attachment(attachment)
    for file in message.get("files") or []:
        if file.get("filetype") == "email":
            lines += [f"Subject: {file.get('subject', '')}", file.get("plain_text") or ""]
    return "\n".join(dict.fromkeys(line.strip() for line in lines if line.strip()))


def _attachment(attachment: Json) -> list[str]:
    lines = [plain(str(attachment.get(key) or "")) for key in ("pretext", "title", "text")]
    lines += [plain(f"{item.get('title') or ''}: {item.get('value') or ''}") for item in attachment.get("fields") or []]
    lines += _block_texts(attachment.get("blocks"))
    if not any(lines):
        lines += _block_texts(
            [item.get("message", {}).get("blocks") for item in attachment.get("message_blocks") or []]
        )
    if not any(lines):
        lines = [plain(attachment.get("fallback") or "")]
    if attachment.get("is_share") or attachment.get("is_msg_unfurl"):
        return [f"[forwarded from {attachment.get('author_name') or 'someone'}] " + "\n".join(filter(None, lines))]
    return [*lines, attachment.get("title_link") or ""]


def _block_texts(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _block_texts(item)
    elif isinstance(node, dict):
        kind = node.get("type")
        if kind in ("rich_text_section", "rich_text_preformatted", "rich_text_quote"):
            yield "".join(map(_rich, node.get("elements") or []))
        elif kind == "button":
            if node.get("url"):
                yield f"{''.join(_block_texts(node.get('text')))} ({node['url']})"
        elif isinstance(node.get("text"), str):
            yield plain(node["text"]) if kind == "mrkdwn" else node["text"]
        else:
            yield from _block_texts(
                [node.get(key) for key in ("title", "text", "fields", "elements", "rows", "accessory")]
            )


def _rich(element: Json) -> str:
    match element.get("type"):
        case "user":
            return f"@{element.get('user_id')}"
        case "channel":
            return f"#{element.get('channel_id')}"
        case "emoji":
            return f":{element.get('name')}:"
        case "link":
            return f"{element['text']} ({element.get('url')})" if element.get("text") else str(element.get("url"))
        case _:
            return str(element.get("text") or "")
