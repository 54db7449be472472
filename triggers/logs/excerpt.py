"""The part of a CI log that explains its failure, found with no model."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from triggers.logs import scan
from triggers.logs import text as log_text
from triggers.logs.ranking import scores
from triggers.logs.scan import LINE_BYTES, Span
from triggers.logs.signs import focus

LIMIT = 4000
GAP = "[…]"
_GAP_COST = len(GAP) + 1
_LOWEST_SCORE = 0.2


@dataclass(frozen=True, slots=True)
class _Line:
    text: str
    span: Span  # Of its bytes in the log.


def excerpt(source: BinaryIO, limit: int = LIMIT) -> str:
    """At most `limit` characters: lines of the cleaned log, in order. GAP stands for whatever is left out."""
    with log_text.as_utf8(source) as log:
        whole = _whole(log, limit)
        if whole is not None:
            return whole.strip("\n")
        lines = list(_read(log, limit))
    chosen = set(_choose(lines, limit))
    shown: list[str] = []
    for index, line in enumerate(lines):
        if index in chosen:
            shown.append(line.text)
        elif shown[-1:] != [GAP]:
            shown.append(GAP)
    return "\n".join(shown) if chosen else ""


def cleaned(source: BinaryIO, limit: int) -> str:
    """The log without colour codes and timestamps. If too long: its start, its end and what surrounds its excerpt."""
    with log_text.as_utf8(source) as log:
        whole = _whole(log, limit)
        if whole is not None:
            return whole
        size, lines = log_text.size(log), list(_read(log, limit))
        cores = [(0, 0), (size, size)]
        for index in _choose(lines, LIMIT):
            if _cost(scan.merged([*cores, lines[index].span])) <= limit * 0.8:
                cores.append(lines[index].span)

        def widened(by: int) -> list[Span]:
            return scan.merged((max(0, start - by), min(size, end + by)) for start, end in cores)

        # No byte becomes more than one character, so spans that fit as bytes fit as text.
        radius = max(0, bisect_right(range(size), limit, key=lambda by: _cost(widened(by))) - 1)
        parts = [log_text.clean(_whole_lines(log, span, radius)[1]).strip("\n") for span in widened(radius)]
        return f"\n{GAP}\n".join(parts)[: max(limit, 0)]


def _cost(spans: Sequence[Span]) -> int:
    return sum(end - start + _GAP_COST + 1 for start, end in spans)


def _whole(log: BinaryIO, limit: int) -> str | None:
    parts, length = [], 0
    for offset, block in log_text.blocks(log):
        parts.append(log_text.clean(block))
        length += len(parts[-1])
        # The second test bounds the work on a log that is nearly all codes and redrawn lines.
        if length > limit or offset > 8 * limit + (1 << 20):
            return None
    return "".join(parts)


def _whole_lines(log: BinaryIO, span: Span, margin: int) -> tuple[int, bytes]:
    """A span's offset and bytes, less a broken line at either edge where that costs at most `margin` bytes."""
    start, end = span
    raw, margin = log_text.between(log, start, end), min(margin, LINE_BYTES)
    first = raw.find(b"\n", 0, margin) + 1 if start else 0
    last = raw.rfind(b"\n", max(0, len(raw) - margin)) + 1 if end < log_text.size(log) else 0
    return start + first, raw[first : last or None]


def _read(log: BinaryIO, limit: int) -> Iterator[_Line]:
    """The lines that are not blank, each cut to a width. One with no text stands for a stretch that is not read."""
    width = min(LINE_BYTES, max(limit // 2, 1))
    for span in scan.stretches(log):
        offset, raw = _whole_lines(log, span, LINE_BYTES)
        if offset:
            yield _Line("", (offset, offset))
        for at, line in log_text.lines(raw):
            start, end = focus(line, 8 * LINE_BYTES)
            text = log_text.clean(line[start:end]).rstrip()
            if not text:
                continue
            encoded = text.encode()
            left, right = focus(encoded, width)
            before, after = start or left, end < len(line) or right < len(encoded)
            text = (GAP if before else "") + encoded[left:right].decode(errors="ignore") + (GAP if after else "")
            yield _Line(text, (offset + at + start, offset + at + end))


def _choose(lines: Sequence[_Line], limit: int) -> list[int]:
    """The indexes of the lines that fit, the most useful first."""
    if not lines:
        return []
    score = scores([line.text for line in lines])
    useful = [index for index, line in enumerate(lines) if line.text and score[index] >= _LOWEST_SCORE]
    order = sorted(useful, key=lambda index: -score[index] / (1 + len(lines[index].text) / 1500))
    chosen: dict[int, None] = {}
    room = limit + 1 - _GAP_COST
    for index in order:
        # A line splits the gap that it stands in, shortens it, or closes it.
        gaps = sum(0 <= other < len(lines) and other not in chosen for other in (index - 1, index + 1)) - 1
        cost = len(lines[index].text) + 1 + gaps * _GAP_COST
        if cost <= room:
            chosen[index] = None
            room -= cost
        elif room < limit // 40:
            break
    return list(chosen)
