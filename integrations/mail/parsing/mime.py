"""A mail's bytes as its text, the mails that it encloses, and its files.

Anyone can send one, and others wait behind it, so the work on each is bounded.
"""

import base64
import mimetypes
import re
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from typing import Any, cast

from bs4.dammit import EncodingDetector

from integrations import charsets, html_text
from ports.errors import BadPayload
from store.database import clean

MOST_LINES = 1_000_000  # 50 MB of base64 has 680,000.
_MOST_PARTS = 1000
_DEEPEST = 30
_LARGEST_HEADERS = 2**20
_MOST_PARAMETERS, _LONGEST_PARAMETERS = 100, 10_000  # The library splits them in quadratic time.
_LONGEST_WORDS = 10_000  # And decodes these in quadratic time.
_ENCODED_WORD = r"=\?[^?\s]+\?[bq]\?[^?]*\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_SIGNATURES = {"application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"}
_LONGEST_PART = 2 * 2**20
_MOST_TEXT = 2 * _LONGEST_PART  # Each alternative counts.
_MOST_TAGS = 2 * html_text.MOST_TAGS
_FEWEST_TAGS = 1000  # What the smallest HTML part counts as, since each starts a process.


def lines_in(content: bytes) -> int:
    return content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")


def decode(content: bytes, charset: str | None) -> str:
    """As text that PostgreSQL can store. After a `*`, a label names a language."""
    return clean(charsets.decode(content, charset and charset.partition("*")[0]).replace("\0", ""))


def unfolded(raw: str, charset: str | None = None) -> str:
    """A header's raw bytes are UTF-8 (RFC 6532), but old clients write them in the body's `charset`."""
    content = raw.encode("utf-8", "surrogateescape")
    if content.decode(errors="ignore").encode() == content:
        charset = "iso-2022-jp" if b"\x1b$" in content else "utf-8"
    return re.sub(r"[\r\n]", "", decode(content, charset)).strip()


def decode_words(header: str) -> str:
    """RFC 2047. Neighbouring words are decoded together, because clients split a character between them."""

    def decoded(words: re.Match[str]) -> str:
        try:
            pieces = decode_header(words[0])
        except HeaderParseError:
            return words[0]
        return "".join(decode(piece, charset) if isinstance(piece, bytes) else piece for piece, charset in pieces)

    return " ".join(_ENCODED_WORDS.sub(decoded, header[:_LONGEST_WORDS]).split())


class Part(Message):
    depth = 0

    def attach(self, payload: Any) -> None:
        if self.depth == _DEEPEST:
            raise BadPayload(f"the mail's parts are nested more than {_DEEPEST} deep")
        payload.depth = self.depth + 1
        super().attach(payload)

    def get_param(self, param: str, failobj: Any = None, header: str = "content-type", unquote: bool = True) -> Any:
        """The library raises on parameters that are numbered wrongly (RFC 2231), and trusts the charset that they name."""
        try:
            value = super().get_param(param, failobj, header, unquote)
        except (TypeError, ValueError):
            return failobj
        if not isinstance(value, tuple):
            return value
        charset, _, text = value
        return decode(text.encode("latin-1"), charset) if max(text, default="") <= "\xff" else text


class Reader:
    """For one mail. Its limits cover the mails that it encloses, too."""

    def __init__(self) -> None:
        self._lines = self._parts = self._header_bytes = 0
        self._text_left, self._tags_left = _MOST_TEXT, _MOST_TAGS

    def read(self, content: bytes, depth: int = 0) -> Part:
        """Raises BadPayload past a limit."""

        def new_part(policy: Any = None) -> Part:
            self._parts += 1
            if self._parts > _MOST_PARTS:
                raise BadPayload(f"the mail has more than {_MOST_PARTS:,} parts")
            part = Part(policy)
            part.depth = depth
            return part

        self._lines += lines_in(content)
        if self._lines > MOST_LINES:
            raise BadPayload(f"the mail has more than {MOST_LINES:,} lines, with the mails that it encloses")
        policy = _Lenient(message_factory=new_part, reader=self)  # type: ignore[call-arg]
        return cast(Part, message_from_bytes(content, policy=policy))

    def admits(self, content: bytes, is_html: bool) -> bool:
        """Whether a part may be read as text. One that does not fit is kept as a file."""
        tags = min(max(content.count(b"<"), _FEWEST_TAGS), html_text.MOST_TAGS) if is_html else 0
        if len(content) > self._text_left or tags > self._tags_left:
            return False
        self._text_left -= len(content)
        self._tags_left -= tags
        return True

    def count_header(self, lines: list[str]) -> None:
        """A header is never cut, since its end may say that the sender is forged."""
        self._header_bytes += sum(map(len, lines))
        if self._header_bytes > _LARGEST_HEADERS:
            raise BadPayload(f"the mail's headers are larger than {_LARGEST_HEADERS // 2**20} MB")


class _Lenient(Compat32):
    """Each header as one plain string. The library's newer policy raises on many that real clients write."""

    reader: Reader | None = None

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        assert self.reader
        self.reader.count_header(sourcelines)
        return super().header_source_parse(sourcelines)

    def header_fetch_parse(self, name: str, value: str) -> str:
        if name.lower().startswith("content-"):
            value = ";".join(value[:_LONGEST_PARAMETERS].split(";")[:_MOST_PARAMETERS])
        return unfolded(value)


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


def body_of(message: Part, reader: Reader) -> Body:
    body = Body()
    _add(message, body, reader)
    return body


def _add(part: Part, body: Body, reader: Reader) -> None:
    kind = part.get_content_type()
    children = [child for child in part.get_payload() if isinstance(child, Part)] if part.is_multipart() else []
    if kind in ("message/rfc822", "message/global"):
        for child in children:
            _enclose(part, child, body, reader)
    elif kind == "multipart/alternative" and children:
        # Plain text first, unless it is blank. A file may be attached to any of the alternatives.
        children.sort(key=lambda child: child.get_content_type() != "text/plain")
        choices = [body_of(child, reader) for child in children]
        if any(other.hidden and _repeats_hidden_text(choices[0], other) for other in choices[1:]):
            choices[0].texts.clear()
        body.texts.append(next((choice.text for choice in choices if choice.text), ""))
        body.enclosed.extend(text for choice in choices for text in choice.enclosed)
        body.files.extend(file for choice in choices for file in choice.files)
    elif part.get_content_maintype() == "multipart" and children:
        for child in children:
            _add(child, body, reader)
    elif not children and kind not in _SIGNATURES:
        _add_leaf(part, body, reader)


def _repeats_hidden_text(plain: Body, html: Body) -> bool:
    """A mail client makes the plain part from all of the HTML, and then shows people the HTML alone."""
    hidden, shown, written = (
        set(_WORD.findall(text.lower())) for text in (" ".join(html.hidden), html.text, plain.text)
    )
    return bool((hidden - shown) & written)


def _add_leaf(part: Message, body: Body, reader: Reader) -> None:
    kind, name, content = part.get_content_type(), decode_words(part.get_filename() or ""), _content(part)
    attached = name or part.get_content_disposition() == "attachment"
    # A multipart whose boundary never comes is all text.
    is_text = not attached and (kind in ("text/plain", "text/html") or kind.startswith("multipart/"))
    if is_text and reader.admits(content[:_LONGEST_PART], kind == "text/html"):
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
    return html_text.Reading(charsets.INVISIBLE.sub("", text), [])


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


def _enclose(wrapper: Part, message: Part, body: Body, reader: Reader) -> None:
    # Some clients encode an enclosed mail in base64, which MIME forbids and the library does not undo.
    if wrapper.get("content-transfer-encoding", "").lower() == "base64" and not message.keys():
        with suppress(ValueError):
            message = reader.read(base64.b64decode(_content(message) + b"=="), message.depth)
    inner = body_of(message, reader)
    facts = [f"{name}: {decode_words(message[name])}" for name in ("From", "Date", "Subject", "To") if message[name]]
    body.enclosed.append("\n\n".join(["\n".join(facts), inner.text, *inner.enclosed]).strip())
    body.files.extend(inner.files)
