"""A Slack message as plain text: its own words, its blocks, and whatever it attaches or forwards."""

import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<@(\w+)(?:\|[^<>]*)?>")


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
