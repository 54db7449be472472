"""A mail's bytes as a Trigger. Nothing here is verified, so each mail stands in a thread of its own, with no address."""

import codecs
import hashlib
import json
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.message import Message

from integrations.mail.parsing import headers, mime, quotes
from ports import audience, events
from ports.errors import BadPayload
from ports.events import Arrival, Event, Place
from triggers.payloads import capped

_LONGEST_TITLE = 500
_LONGEST_TEXT = 200_000
_LONGEST_QUOTE = 8_000
_START = 2**16
_SIGNS_OF_MAIL = ("from", "to", "subject", "date", "message-id", "received", "content-type")


class MailData(events.Message):
    references: tuple[str, ...] = ()
    authentication: str | None = None  # The topmost Authentication-Results header.
    internal: bool = False
    recipients: tuple[str, ...] | None = None  # Those that its signature covers.
    sole_author: bool = False
    automated_by: str | None = None
    list_post: bool = False
    unreadable: str | None = None
    fingerprint: str = ""  # Of its subject and body as they were sent. Older Triggers have none.


@dataclass(frozen=True)
class ParsedMail:
    event: Event
    files: list[mime.File]


def parse(content: bytes, received: datetime | None = None) -> Arrival:
    """`received` dates a mail that holds no usable date; without it, such a mail is dated now."""
    return in_own_thread(read(content, received).event)


def in_own_thread(event: Event) -> Arrival:
    return Arrival(event, Place("nowhere", event.key, {}, audience.outside(event.key)))


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def read(content: bytes, received: datetime | None = None) -> ParsedMail:
    """Raises BadPayload."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # An editor has saved it.
        content = content.decode("utf-16", "replace").encode()
    content, reader = content.removeprefix(codecs.BOM_UTF8).lstrip(), mime.Reader()
    too_long = mime.lines_in(content) > mime.MOST_LINES
    message = reader.read(content[:_START] if too_long else content)
    if not any(name in message for name in _SIGNS_OF_MAIL):
        raise BadPayload("this is not a mail: it starts with no header such as From or Subject")
    sent = re.split(rb"\n\r?\n", content, maxsplit=1)[-1].translate(None, b"\r\n")
    fingerprint = digest(message.get("subject"), hashlib.sha256(sent).hexdigest())
    parsed = _parsed(message, mime.body_of(message, reader), received, fingerprint)
    return truncated(parsed, f"has more than {mime.MOST_LINES:,} lines") if too_long else parsed


def truncated(parsed: ParsedMail, why: str) -> ParsedMail:
    note = f"[This mail {why}. Only its start was read, and none of its files.]"
    return ParsedMail(replace(parsed.event, text=f"{parsed.event.text}\n\n{note}".lstrip()), [])


def unreadable(name: str, why: str, received: datetime | None) -> ParsedMail:
    """Stands in for a mail that could not be read, so that it is on record."""
    event = _parsed(Message(), mime.Body(), received).event
    key = f"email:{digest(name)}"
    return ParsedMail(replace(event, key=key, ref=key).with_data(MailData(unreadable=why)), [])


def _parsed(message: Message, parts: mime.Body, received: datetime | None, fingerprint: str = "") -> ParsedMail:
    author, subject = headers.author(message), headers.subject(message)[:_LONGEST_TITLE]
    message_id, references = headers.message_id(message), headers.references(message)
    split = quotes.split(parts.text, subject, answers=bool(references))
    sign = headers.sign_of_automation(message, author.address, subject, split.new)
    # What a bounce encloses is the mail that failed; what a person encloses is a forward.
    returned, forwarded = (parts.enclosed, []) if sign else ([], parts.enclosed)
    text = "\n\n".join([split.new, *(f"{quotes.FORWARDED}\n{mail}" for mail in forwarded)]).strip()
    quoted = "\n\n".join([split.quoted, *returned]).strip()
    files = list(parts.files)
    if len(text) > _LONGEST_TEXT:
        files.insert(0, mime.File("whole-message.txt", text.encode()))
    names = [file.name for file in files]
    # Message-IDs go missing and are used twice, so the same mail is the one that also says the same.
    key = f"email:{digest(message_id, author.address.lower(), message.get('date'), subject, text, names)}"
    data = MailData(
        message_id=message_id,
        references=tuple(references),
        in_thread=bool(references),
        quoted=capped(quoted, _LONGEST_QUOTE),
        files=tuple(events.File(name=name) for name in names[:100]),
        authentication=message.get("authentication-results"),
        internal=headers.is_marked_internal(message),
        recipients=tuple(headers.signed_recipients(message)),
        fingerprint=fingerprint,
        sole_author=author.sole,
        automated_by=sign,
        list_post=headers.is_list_post(message),
    )
    event = Event(
        source="email", kind="message", key=key, ref=key, lane="email", author=author.address,
        author_name=author.name, title=subject, text=capped(text, _LONGEST_TEXT),
        at=headers.date(message) or received or datetime.now(UTC), automated=sign is not None, data=data,
    )  # fmt: skip
    return ParsedMail(event, files)
