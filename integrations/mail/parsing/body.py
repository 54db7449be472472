"""Sorts a mail's MIME parts into its text, the mails that it encloses, and its files."""

import base64
import mimetypes
import re
from dataclasses import dataclass, field
from email.message import Message

from bs4.dammit import EncodingDetector

from integrations.html import text as html_text
from integrations.html.hidden import INVISIBLE
from integrations.mail.parsing import mime
from integrations.mail.parsing.mime import decode, decode_words

_SIGNATURES = {"application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"}
_LONGEST_PART = 2 * 2**20
_MOST_TEXT = 2 * _LONGEST_PART  # Each alternative counts.
_MOST_TAGS = 2 * html_text.MOST_TAGS
_FEWEST_TAGS = 1000  # What the smallest HTML part counts as, since each starts a process.


@dataclass(frozen=True)
class File:
    name: str
    content: bytes


@dataclass(frozen=True)
class Body:
    texts: list[str] = field(default_factory=list)
    enclosed: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)  # What the styles of its HTML keep from the reader.

    @property
    def text(self) -> str:
        return "\n\n".join(text for text in self.texts if text.strip())


class _Budget:
    """What is left of one mail's limits. A part that does not fit is kept as a file."""

    def __init__(self, reader: mime.Reader) -> None:
        self.reader, self._bytes, self._tags = reader, _MOST_TEXT, _MOST_TAGS

    def admits(self, content: bytes, is_html: bool) -> bool:
        tags = min(max(content.count(b"<"), _FEWEST_TAGS), html_text.MOST_TAGS) if is_html else 0
        if len(content) > self._bytes or tags > self._tags:
            return False
        self._bytes, self._tags = self._bytes - len(content), self._tags - tags
        return True


def read(message: mime.Part, reader: mime.Reader) -> Body:
    return _read(message, _Budget(reader))


def _read(message: mime.Part, budget: _Budget) -> Body:
    body = Body()
    _add(message, body, budget)
    return body


def _add(part: mime.Part, body: Body, budget: _Budget) -> None:
    kind = part.get_content_type()
    children = [child for child in part.get_payload() if isinstance(child, mime.Part)] if part.is_multipart() else []
    if kind in ("message/rfc822", "message/global"):
        for child in children:
            _enclose(_unwrapped(part, child, budget.reader), body, budget)
    elif kind == "multipart/alternative" and children:
        # Plain text first, unless it is blank. A file may be attached to any of the alternatives.
        children.sort(key=lambda child: child.get_content_type() != "text/plain")
        choices = [_read(child, budget) for child in children]
        if any(_repeats_hidden_text(choices[0], other) for other in choices[1:]):
            choices[0].texts.clear()
        body.texts.append(next((choice.text for choice in choices if choice.text), ""))
        body.enclosed.extend(text for choice in choices for text in choice.enclosed)
        body.files.extend(file for choice in choices for file in choice.files)
    elif part.get_content_maintype() == "multipart" and children:
        for child in children:
            _add(child, body, budget)
    elif not children and kind not in _SIGNATURES:
        _add_leaf(part, body, budget)


def _repeats_hidden_text(plain: Body, html: Body) -> bool:
    """A mail client makes the plain part from all of the HTML, and then shows people the HTML alone."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w+", text.lower()))

    return bool(html.hidden) and not (words(" ".join(html.hidden)) - words(html.text)).isdisjoint(words(plain.text))


def _add_leaf(part: Message, body: Body, budget: _Budget) -> None:
    kind, name, content = part.get_content_type(), decode_words(part.get_filename() or ""), _content(part)
    attached = name or part.get_content_disposition() == "attachment"
    # A multipart whose boundary never comes is all text.
    is_text = not attached and (kind in ("text/plain", "text/html") or kind.startswith("multipart/"))
    if is_text and budget.admits(content[:_LONGEST_PART], kind == "text/html"):
        reading = _text(part, content[:_LONGEST_PART])
        body.texts.append(reading.text)
        body.hidden.extend(reading.hidden)
        if len(content) <= _LONGEST_PART:
            return
    if kind.startswith("text/") and (charset := part.get_content_charset()):
        content = decode(content, charset).encode()
    body.files.append(File(name[:200] or f"unnamed{mimetypes.guess_extension(kind) or ''}", content))


def _content(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _text(part: Message, content: bytes) -> html_text.Reading:
    is_html = part.get_content_type() == "text/html"
    charset = part.get_content_charset() or (EncodingDetector.find_declared_encoding(content, True) if is_html else "")
    text = re.sub(r"\r{1,2}\n|\r", "\n", decode(content, charset))
    if is_html:
        return html_text.read(text)
    if str(part.get_param("format")).lower() == "flowed":
        text = _unflowed(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
    return html_text.Reading(INVISIBLE.sub("", text), [])


def _unflowed(text: str, delete_space: bool) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, if that is quoted as deeply."""
    pieces, open_at = [], None
    for line in text.split("\n"):
        words = line.lstrip(">")
        depth, words = len(line) - len(words), words.removeprefix(" ")
        if open_at != depth or words == "-- ":
            pieces.append("\n" + "> " * depth)
        open_at = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if delete_space and open_at is not None else words)
    return "".join(pieces)[1:]


def _unwrapped(part: Message, child: mime.Part, reader: mime.Reader) -> mime.Part:
    """Some clients encode an enclosed mail in base64, which MIME forbids and the library does not undo."""
    if part.get("content-transfer-encoding", "").lower() == "base64" and not child.keys():
        try:
            return reader.read(base64.b64decode(_content(child) + b"=="), child.depth)
        except ValueError:
            return child
    return child


def _enclose(message: mime.Part, body: Body, budget: _Budget) -> None:
    inner = _read(message, budget)
    facts = [f"{name}: {decode_words(message[name])}" for name in ("From", "Date", "Subject", "To") if message[name]]
    body.enclosed.append("\n\n".join(["\n".join(facts), inner.text, *inner.enclosed]).strip())
    body.files.extend(inner.files)
