"""A log's bytes as the text that a person would read: no colour codes, timestamps or redrawn progress lines."""

import codecs
import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

_BLOCK = 1 << 18
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|[()][0-~]|[78=>@-Z])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff]+")
_CLOCK = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
# `gh run view --log` puts the job and the step before the time. GitLab puts a stream's number after it.
_STAMP = re.compile(
    rf"^(?:\[{_CLOCK}\]:?|(?:[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t(?=\d{{4}}-))?{_CLOCK}(?: \d\d[OE]\+?)?)(?: |$)",
    re.MULTILINE,
)
_PROGRESS = b"0123456789 .,#=->*|/\\kKMG"
_SYMBOL = re.compile(rb"\xe2[\x80-\xbf]{2}")  # U+2000 to U+2FFF, where bars and spinners come from.


@contextmanager
def as_utf8(source: BinaryIO) -> Iterator[BinaryIO]:
    """PowerShell redirects into UTF-16, which cannot be searched or cut at an arbitrary byte."""
    source.seek(0)
    if source.read(2) not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        yield source
        return
    source.seek(0)
    with tempfile.TemporaryFile() as copy:
        for text in codecs.iterdecode(iter(lambda: source.read(_BLOCK), b""), "utf-16", "replace"):
            copy.write(text.encode())
        yield copy


def size(source: BinaryIO) -> int:
    return source.seek(0, io.SEEK_END)


def between(source: BinaryIO, start: int, end: int) -> bytes:
    source.seek(start)
    return source.read(end - start)


def blocks(source: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The log in pieces, with their offsets. A piece ends with a line, unless the line is longer than a piece."""
    start = 0
    while block := between(source, start, start + _BLOCK):
        if len(block) == _BLOCK:
            block = block[: block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1 or block.rfind(b" ") + 1 or None]
        yield start, block
        start += len(block)


def lines(raw: bytes) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. Of a line redrawn in place, with other figures or a longer bar, only the last."""
    pieces = raw.splitlines(keepends=True)
    start = 0
    for piece, following in zip(pieces, [*pieces[1:], b""], strict=False):
        if not (piece.endswith(b"\r") and following and _bare(piece) in (b"", _bare(following))):
            yield start, piece
        start += len(piece)


def _bare(line: bytes) -> bytes:
    return _SYMBOL.sub(b"", line).translate(None, _PROGRESS).strip()


def clean(raw: bytes) -> str:
    raw = raw.replace(b"\r\n", b"\n")
    if b"\r" in raw:
        raw = b"".join(line for _, line in lines(raw)).replace(b"\r", b"\n")
    return _STAMP.sub("", _CONTROLS.sub("", _ESCAPES.sub("", raw.decode(errors="replace"))))
