"""Whom a chat message speaks to, from the names in its text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

# Handles hold more than letters: first.last, some-one, nick|away.
_WORD = re.compile(r"\w+(?:[.|^`\[\]{}-]+\w+)*")
_CALLED = re.compile(rf"(?:@|\| ?|> )[^\w\s]*({_WORD.pattern})")
_OPENING = re.compile(rf"\W*({_WORD.pattern})[^\w\s:,;>]* ?([:,;>])?")
_NOTICE = re.compile(r"===|.{0,160} (?:has (?:joined|left|quit) (?:the channel|[#\[(])|is now known as )")
_COMMAND = re.compile(r"[!/]\w")
_SHORTEST = 3


@dataclass(frozen=True)
class Wording:
    words: frozenset[str]
    called: frozenset[str]  # Words that stand where only a name would: `@kim`, `kim: hello`.
    first: str
    asks: bool
    command: bool  # For a bot.
    notice: bool  # That someone joined or left.


@lru_cache(maxsize=4096)
def wording(text: str) -> Wording:
    """Cached, because each message is read again for every message that follows it."""
    text = text.casefold()
    called = _CALLED.findall(text)
    opening = _OPENING.match(text)
    if opening and opening[2]:
        called.append(opening[1])
    return Wording(
        words=frozenset(word.strip("_") for word in _WORD.findall(text)),
        called=frozenset(word.strip("_") for word in called),
        first=opening[1].strip("_") if opening else "",
        asks="?" in text,
        command=bool(_COMMAND.match(text)),
        notice=bool(_NOTICE.match(text)),
    )


@lru_cache(maxsize=4096)
def spellings(author: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """The single words that may stand for someone. Of a full name, that is the first."""
    found = (_WORD.search(name.casefold()) for name in (author, *names))
    return tuple(dict.fromkeys(match[0].strip("_") for match in found if match))


class Directory:
    """The people of a stretch of chat. Of two who share a name, it means the one who spoke later."""

    def __init__(
        self, people: Iterable[tuple[str, tuple[str, ...]]], uses: Mapping[str, int], as_name: Mapping[str, int]
    ) -> None:
        self.authors = {word: author for author, names in people for word in spellings(author, names)}
        # Someone may be called `will` or `help`. Such a name counts only where it is plainly one.
        self.distinct = {
            word for word in self.authors if len(word) >= _SHORTEST and uses.get(word, 0) < 6 + 3 * as_name.get(word, 0)
        }

    def named(self, said: Wording) -> set[str]:
        words = (said.words & self.distinct) | said.called | {said.first}
        return {self.authors[word] for word in words if word in self.authors}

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
