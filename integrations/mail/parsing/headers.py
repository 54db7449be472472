"""What a mail's headers say: who sent it, when, and what it answers."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.message import Message
from email.utils import parseaddr, parsedate_to_datetime

from integrations.mail.parsing.mime import decode_words, unfolded

_ADDRESS = r"[^\s<>@,;:()\[\]\"\\]{1,128}@[^\s<>@,;:()\[\]\"\\]{1,255}"
_ONE_MAILBOX = re.compile(rf"({_ADDRESS})(?:\s*<\1>)?|[^<>@]*<\s*{_ADDRESS}\s*>", re.IGNORECASE)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_MOST_REFERENCES = 20
_LONGEST = 10_000


def subject(message: Message) -> str:
    """Raw bytes in a subject are most likely in the charset of the body."""
    raw = next((value for name, value in message.raw_items() if name.lower() == "subject"), "")
    return decode_words(unfolded(raw[:_LONGEST], next(filter(None, message.get_charsets()), None)))


@dataclass(frozen=True)
class Author:
    address: str
    name: str
    sole: bool  # No other program could read a different sender from the same headers.


def author(message: Message) -> Author:
    """Names are decoded last, so that no name can pass for an address."""
    values = message.get_all("from") or [""]
    bare = without_comments(values[0][:_LONGEST]).strip()
    found = re.findall(rf"<\s*({_ADDRESS})\s*>", bare) or re.findall(_ADDRESS, bare)
    name, loose = parseaddr(values[0][:400])
    sole = len(values) == 1 and len(values[0]) < _LONGEST and bool(_ONE_MAILBOX.fullmatch(bare))
    return Author(found[0] if found else loose, decode_words(name), sole)


def signed_recipients(message: Message) -> list[str]:
    """Those whom the author named. Anyone who sends a signed mail on can add a header that its signature leaves out,
    or a copy above the one that it covers."""
    lists = [
        re.search(r"(?:^|;)h=([^;]*)", "".join(one.lower().split())) for one in message.get_all("dkim-signature", [])
    ]
    names = [name for name in ("to", "cc") if all(found and name in found[1].split(":") for found in lists)]
    last = [message.get_all(name, [""])[-1][:_LONGEST] for name in names]
    return [address.lower() for value in last for address in re.findall(_ADDRESS, without_comments(value))]


def without_comments(header: str) -> str:
    """Less its (comments) and "quoted strings", where a sender can write anything."""
    kept, depth, in_quotes = [], 0, False
    for token in re.findall(r'\\.?|[()"]|[^\\()"]+', header):
        if in_quotes:
            in_quotes = token != '"'
        elif depth:
            depth += (token == "(") - (token == ")")
        elif token in '("':
            depth, in_quotes = int(token == "("), token == '"'
            kept.append(" ")
        else:
            kept.append(token)
    return "".join(kept)


def message_id(message: Message) -> str:
    value = message.get("message-id", "")
    found = _MESSAGE_ID.search(value) or _MESSAGE_ID.fullmatch(f"<{value}>")
    return found[0] if found else ""


def references(message: Message) -> list[str]:
    """The chain's first id and its latest ones, oldest first."""
    named = f"{message.get('references', '')} {message.get('in-reply-to', '')}"
    ids = list(dict.fromkeys(_MESSAGE_ID.findall(named)))
    return ids[:1] + ids[1:][-_MOST_REFERENCES:]


def date(message: Message) -> datetime | None:
    """Its own, or else the time when a server took it."""
    stamps = [message.get("date", ""), *(hop.rpartition(";")[2] for hop in message.get_all("received", []))]
    return next(filter(None, map(_moment, stamps)), None)


def _moment(stamp: str) -> datetime | None:
    # The library reads neither "+01:00" nor "GMT+0100", and would silently take both for UTC.
    usual = re.sub(r"(?:\s|GMT|UTC){1,3}([+-]\d\d):?(\d\d)\b", r" \1\2", without_comments(stamp[:200]))
    for parser, text in ((datetime.fromisoformat, stamp.strip()), (parsedate_to_datetime, usual)):
        try:
            at = parser(text)
        except (ValueError, OverflowError):
            continue
        if 1970 < at.year < 3000 and abs(at.utcoffset() or timedelta()) <= timedelta(hours=14):
            return at if at.tzinfo else at.replace(tzinfo=UTC)
    return None
