"""Whom a chat message speaks to, from the names in its text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

# Handles hold more than letters: first.last, some-one, nick|away.
_WORD = re.compile(r"\w+(?:[.|^`\[\]{}-]+\w+)*")
_PART = re.compile(r"\w{3,}")
_CALLED = re.compile(rf"(?:@ ?|\| ?|> )[^\w\s]*({_WORD.pattern})")
_OPENING = re.compile(rf"\W*({_WORD.pattern})[^\w\s:,;>]* ?([:,;>])?")
_NOTICE = re.compile(r"===|\S+ +(?:\[\S*\] +)?(?:has (?:joined|left|quit) (?:the channel|[#\[(])|is now known as )")
_COMMAND = re.compile(r"[!/]\w")
_SHORTEST = 3


@dataclass(frozen=True)
class Wording:
    words: frozenset[str]
    stems: frozenset[str]
    called: frozenset[str]  # Words that stand where only a name would: `@kim`, `kim: hello`.
    first: str
    asks: bool
    command: bool  # For a bot.
    notice: bool  # That someone joined or left.


@lru_cache(maxsize=2048)
def wording(text: str) -> Wording:
    """Cached, because each message is read again for every message that follows it."""
    text = text.casefold()
    called = _CALLED.findall(text)
    opening = _OPENING.match(text)
    if opening and opening[2]:
        called.append(opening[1])
    words = frozenset(word.strip("_") for word in _WORD.findall(text))
    return Wording(
        words=words,
        stems=frozenset(map(stem, _PART.findall(text))),
        called=frozenset(word.strip("_") for word in called),
        first=opening[1].strip("_") if opening else "",
        asks="?" in text,
        command=bool(_COMMAND.match(text)),
        notice=bool(_NOTICE.match(text)),
    )


def stem(word: str) -> str:
    return word.removesuffix("s")[:6]


@lru_cache(maxsize=4096)
def spellings(author: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """The single words that may stand for someone. Of a full name, that is the first."""
    found = (_WORD.search(name.casefold()) for name in (author, *names))
    return tuple(dict.fromkeys(match[0].strip("_") for match in found if match))


class Directory:
    """The people of a stretch of chat. Of two who share a name, it means the one who spoke later."""

    def __init__(self, people: Sequence[tuple[str, tuple[str, ...]]], chat: Sequence[Wording]) -> None:
        newest_first = dict.fromkeys(reversed(people))
        self.authors = {word: author for author, names in reversed(newest_first) for word in spellings(author, names)}
        self.names = frozenset(self.authors)
        uses = Counter(chain.from_iterable(said.words & self.names for said in chat))
        calls = Counter(chain.from_iterable(said.called for said in chat))
        # Someone may be called `will` or `help`. Such a name counts only where it is plainly one.
        self.ordinary = {word for word in uses if len(word) < _SHORTEST or uses[word] >= 6 + 3 * calls[word]}

    def named(self, said: Wording) -> set[str]:
        words = said.words & self.names
        if not words:
            return set()
        return {self.authors[w] for w in words if w not in self.ordinary or w in said.called or w == said.first}

    def guessed(self, said: Wording) -> set[str]:
        """Those whose name is shortened or mistyped."""
        return {
            author
            for word in said.called | {said.first}
            if len(word) >= _SHORTEST
            for name, author in self.authors.items()
            if (word in said.called and (word in name or (len(name) > 4 and name[:4] == word[:4])))
            or (len(word) > 3 and name.startswith(word))
        }
