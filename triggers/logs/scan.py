"""Finds the stretches of a log that are worth reading line by line, in one pass and with bounded work."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

from triggers.logs import text as log_text
from triggers.logs.signs import FAILURE_WORDS, focus, punctuation_of, sign_of, wording_of

Span = tuple[int, int]

LINE_BYTES = 700
_WHOLE, _HEAD, _TAIL, _AROUND = 1 << 19, 1 << 13, 1 << 17, 1 << 12
_WHOLE_LINES = 20_000
_PLACES = 40
_PER_WORD = 6  # In each block, so that a flood of one word cannot hide another.
_DIGITS = string.digits.encode()
_LINE = re.compile(rb"[^\r\n]+")


def stretches(source: BinaryIO) -> list[Span]:
    """All of a short log. Of a long one, the start, the end and the surroundings of its strongest lines."""
    size = log_text.size(source)
    if size <= _TAIL or (size <= _WHOLE and log_text.between(source, 0, size).count(b"\n") <= _WHOLE_LINES):
        return [(0, size)]
    places = [(max(0, at - _AROUND), min(size, at + _AROUND)) for at in _strongest(source)]
    return merged([(0, _HEAD), *places, (size - _TAIL, size)])


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _strongest(source: BinaryIO) -> list[int]:
    """The more lines of its wording, punctuation or kind came before, the less a line counts."""
    seen: Counter[tuple[str, str | bytes]] = Counter()
    scored = []
    for at, raw in _candidates(source):
        text = log_text.clean(raw).rstrip()
        sign = sign_of(text)
        if sign.strength:
            wording, punctuation, kind = (
                (sign.kind, wording_of(text)),
                (sign.kind, punctuation_of(raw)),
                ("", sign.kind),
            )
            seen.update((wording, punctuation, kind))
            scored.append((-sign.strength / seen[wording] ** 0.4 / seen[punctuation] ** 0.2 / seen[kind] ** 0.03, at))
    return [at for _, at in sorted(scored)[:_PLACES]]


def _candidates(source: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Lines that hold a word of failure, less those that repeat a recent line in all but their figures."""
    recent: dict[bytes, re.Match[bytes]] = {}
    for offset, block in log_text.blocks(source):
        first = {line[0].translate(None, _DIGITS).lower(): line for line in reversed(list(_LINE.finditer(block)))}
        fresh = {shape: punctuation_of(shape) for shape in reversed(first) if shape not in recent}
        recent, counts = first, Counter(fresh.values())
        oddest_first = b"\n".join([b"", *sorted(fresh, key=lambda shape: counts[fresh[shape]]), b""])
        wanted = {
            first[shape] for word in FAILURE_WORDS for shape in islice(_lines_with(oddest_first, word), _PER_WORD)
        }
        for line in sorted(wanted, key=re.Match.start):
            start, end = focus(line[0], LINE_BYTES)
            yield offset + line.start() + start, line[0][start:end]


def _lines_with(text: bytes, word: bytes) -> Iterator[bytes]:
    end = 0
    while (at := text.find(word, end)) >= 0:
        end = text.index(b"\n", at + 1)
        yield text[text.rindex(b"\n", 0, at + 1) + 1 : end]
