"""Finds the stretches of a log that deserve to be read line by line, in one pass and with bounded work."""

import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, compress, count, filterfalse, islice
from typing import BinaryIO

from triggers.logs import text as log_text
from triggers.logs.signs import NEEDLES, focus, sign_of, skeleton, template

Span = tuple[int, int]

LINE_BYTES = 700
_WHOLE, _HEAD, _TAIL, _AROUND = 1 << 19, 1 << 13, 1 << 17, 1 << 12
_WHOLE_LINES = 20_000
_PLACES = 40
_PER_NEEDLE = 6  # In each block, so that a flood of one word cannot hide another.
_DIGITS = string.digits.encode()
_LOWER = bytes.maketrans(string.ascii_uppercase.encode() + b"\r", string.ascii_lowercase.encode() + b"\n")
_BREAKS = bytes.maketrans(b"\r", b"\n")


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
    for at, raw in _suspects(source):
        text = log_text.clean(raw).rstrip()
        sign = sign_of(text)
        if sign.strength:
            wording, punctuation, kind = (sign.kind, template(text)), (sign.kind, skeleton(raw)), ("", sign.kind)
            seen.update((wording, punctuation, kind))
            scored.append((-sign.strength / seen[wording] ** 0.4 / seen[punctuation] ** 0.2 / seen[kind] ** 0.03, at))
    return [at for _, at in sorted(scored)[:_PLACES]]


def _suspects(source: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Lines that hold a needle, less those that repeat a recent line in all but their figures.

    Whatever touches every line here runs inside one call of a built-in, which is what makes the pass quick.
    """
    recent: dict[bytes, None] = {}
    for offset, block in log_text.blocks(source):
        shapes = block.translate(_LOWER, _DIGITS).split(b"\n")
        distinct = dict.fromkeys(shapes)
        fresh = b"\n".join([b"", *_oddest_first(list(filterfalse(recent.__contains__, distinct))), b""])
        recent = distinct
        wanted = {shape for needle in NEEDLES for shape in islice(_holding(fresh, needle), _PER_NEEDLE)}
        if not wanted:
            continue
        lines = block.translate(_BREAKS).split(b"\n")
        lengths = [0, *accumulate(map(len, lines))]
        numbers = list(compress(count(), map(wanted.__contains__, shapes)))
        for number in sorted({shapes[number]: number for number in reversed(numbers)}.values()):
            start, end = focus(lines[number], LINE_BYTES)
            yield offset + lengths[number] + number + start, lines[number][start:end]


def _oddest_first(shapes: Sequence[bytes]) -> list[bytes]:
    skeletons = skeleton(b"\n".join(shapes)).split(b"\n")
    counts = list(map(Counter(skeletons).__getitem__, skeletons))
    return list(map(shapes.__getitem__, sorted(range(len(shapes)), key=counts.__getitem__)))


def _holding(text: bytes, needle: bytes) -> Iterator[bytes]:
    end = 0
    while (at := text.find(needle, end)) >= 0:
        end = text.index(b"\n", at + 1)
        yield text[text.rindex(b"\n", 0, at + 1) + 1 : end]
