"""Recognises the words of an erased text where a model has repeated them, whatever their case and punctuation."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from store.database import Tx
from store.erasure import record_text

MARK = "[deleted]"
Run = tuple[str, ...]  # Words in a row, in lower case. One in capitals matches only capitals.

_PHRASE = 4
_MOST_ANCHORS = 300
_UNSPACED = "\u0e01-\u0eff\u3041-\u30ff\u3400-\u9fff"  # Each of these signs counts as a word.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_TOKENS = (re.compile(r"\S+"), re.compile(r"[\w@.+!$%*-]+"), re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*"))
# Mentions, Spola's ids, dates and versions occur in many places, and are no evidence of a quote.
_SHARED = re.compile(
    r"(?<!\w)[@#][\w.-]+|\b[a-z]{3}_[a-z0-9]{8,}\b|\b\d{4}-\d\d-\d\d\S*|(?<![\w.-])v?\d+(?:\.\d+){1,2}(?![\w-]|\.\d)"
)


@dataclass(frozen=True)
class Words:
    codes: frozenset[Run] = frozenset()  # Such as a password, a phone number or an address.
    phrases: frozenset[Run] = frozenset()
    plain: frozenset[Run] = frozenset()  # Single words, which prove nothing where the text was never read.

    def __bool__(self) -> bool:
        return bool(self.codes or self.phrases or self.plain)

    @cached_property
    def quotes(self) -> "Words":
        """The codes and phrases, which are evidence of a quote wherever they occur."""
        return replace(self, plain=frozenset())

    @cached_property
    def only_codes(self) -> "Words":
        return Words(self.codes)

    @cached_property
    def pattern(self) -> str:
        """For PostgreSQL's `~*`: it matches every text that holds one of them, and some others."""
        anchors = {max(run, key=len) for run in self._runs}
        return ("|".join(sorted(anchors)) or "a^") if len(anchors) <= _MOST_ANCHORS else ""

    @cached_property
    def _runs(self) -> frozenset[Run]:
        return self.codes | self.phrases | self.plain

    @cached_property
    def _lengths(self) -> dict[str, set[int]]:
        lengths = defaultdict(set)
        for run in self._runs:
            lengths[run[0].lower()].add(len(run))
        return dict(lengths)

    def _find(self, text: str) -> Iterator[tuple[Run, Sequence[re.Match[str]]]]:
        words = list(_WORD.finditer(text)) if self else []
        for index, word in enumerate(words):
            for length in self._lengths.get(word[0].lower(), ()):
                found = words[index : index + length]
                for run in (tuple(item[0] for item in found), tuple(item[0].lower() for item in found)):
                    if run in self._runs:
                        yield run, found

    def occur_in(self, text: str) -> bool:
        return any(self._find(text))

    def except_in(self, texts: Iterable[str]) -> "Words":
        """A copy without the words that these texts also hold."""
        shared = {run for text in texts for run, _ in self._find(text)}
        return Words(self.codes - shared, self.phrases - shared, self.plain - shared)

    def removed_from(self, text: str) -> str:
        """Words that follow each other on a line become one mark."""
        parts, end = list[str](), 0
        for start, stop in sorted({word.span() for _, found in self._find(text) for word in found}):
            if text[max(start - 1, 0) : stop + 1] == MARK:
                continue
            gap = text[end:start]
            if not parts or "\n" in gap or _WORD.search(gap):
                parts += [gap, MARK]
            end = stop
        return "".join(parts) + text[end:]


def words_of(tx: Tx, texts: Iterable[str], edited: str | None = None) -> Words:
    """The words of the texts. With `edited`, only those that the edit removed; a corrected typo removes none."""
    passages = [part for text in texts for part in text.split(MARK)]
    lines = [run for part in passages if (run := _run(part))]
    distinct = {word for run in lines for word in run}
    common = record_text.stop_words(tx, distinct)
    gone = distinct if edited is None else _taken_out(distinct, set(_run(edited)))
    phrases = {
        phrase
        for run in lines
        for phrase in (run[start : start + _PHRASE] for start in range(len(run) - _PHRASE + 1))
        if len(set(phrase) - common) >= 2 and sum(word in gone for word in phrase) >= _PHRASE - 1
    }
    if edited is None:
        phrases |= {run for run in lines if len(set(run) - common) >= 2}
    unshared = [_SHARED.sub(" ", part) for part in passages]
    tokens = {token for part in unshared for kind in _TOKENS for token in kind.findall(part)}
    codes = frozenset(filter(None, map(_code, tokens)))
    distinctive = {word for word in gone - common if len(word) > 3}
    plain = {(word,) for part in unshared for word in _run(part) if word in distinctive}
    return Words(codes, frozenset(phrases), frozenset(plain)).except_in([edited or ""])


def _run(text: str) -> Run:
    return tuple(word.lower() for word in _WORD.findall(text))


def _code(token: str) -> Run:
    """The token's words if it is too unusual to be written twice by chance, else nothing."""
    run = _run(token)
    letters = "".join(run)
    if len(letters) < 6 or not letters.isascii():
        return ()
    if any(map(str.isdigit, letters)) or "@" in token or max(map(len, run)) >= 20:
        return run
    return tuple(_WORD.findall(token)) if token.isupper() and len(letters) > 6 else ()


def _taken_out(before: set[str], after: set[str]) -> set[str]:
    added = sorted(after - before)[:200]
    return {word for word in before - after if not difflib.get_close_matches(word, added, 1, 0.8)}
