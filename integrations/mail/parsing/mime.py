"""A mail's bytes as a tree of parts. Anyone can send one, and others wait behind it, so the work on each is bounded."""

import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from typing import Any

from integrations import charsets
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
        message = BytesParser(policy=policy).parsebytes(content)
        assert isinstance(message, Part)
        return message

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
