"""Which earlier messages a chat message answers or continues, with no model.

Each candidate's score is a weighted sum of cues. `python -m bench.chat_context --fit` derives the weights.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from ports import vendors
from ports.events import Event, Trigger
from store.database import Tx
from store.intake import triggers

Cues = dict[str, float]

WEIGHTS: Mapping[str, float] = {
    "author_shares_words": 1.2,
    "by_acquaintance": 1.4,
    "by_addressee": 4.6,
    "by_partner": 0.3,
    "command": 2.2,
    "distance": -0.4,
    "distance_for_few_words": -0.7,
    "distance_for_newcomer": -0.9,
    "later_by_author": -0.3,
    "latest_to_me": 0.7,
    "length": 0.5,
    "minutes": -0.6,
    "own_first": 0.3,
    "own_later": -0.5,
    "own_latest": 2.1,
    "own_latest_if_addressed": 1.4,
    "own_to_addressee": 1.9,
    "question": 0.2,
    "shared_words": 2.8,
    "spoken_since": -2.4,
    "to_addressee": 2.1,
    "to_me": 0.9,
    "to_someone_else": -1.8,
}
WINDOW = 200  # How many of a channel's messages are ranked.
_ELSEWHERE = -1.0  # For a reply in another thread. Not fitted: the labelled chat has no threads.
_NEAR, _LATELY = 20, 100  # In messages.
_STALE_MINUTES = 60  # Beyond this, age tells no more: people answer yesterday's question.
_READ_CHARACTERS = 600
# Handles hold more than letters: first.last, some-one, nick|away.
_WORD = re.compile(r"\w+(?:[.|^`\[\]{}-]+\w+)*")
_PART = re.compile(r"\w{3,}")
_CALLED = re.compile(rf"(?:@ ?|\| ?|> )[^\w\s]*({_WORD.pattern})")
_OPENING = re.compile(rf"\W*({_WORD.pattern})[^\w\s:,;>]* ?([:,;>])?")
_NOTICE = re.compile(r"===|\S+ +(?:\[\S*\] +)?(?:has (?:joined|left|quit) (?:the channel|[#\[(])|is now known as )")
_COMMAND = re.compile(r"[!/]\w")
_SHORTEST_NAME = 3


@dataclass(frozen=True)
class Said:
    id: str
    author: str
    names: tuple[str, ...]  # What others may call the author: handle, display name, real name.
    text: str
    at: datetime
    thread: str | None = None  # The id of its explicit thread's root.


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
        stems=frozenset(map(_stem, _PART.findall(text))),
        called=frozenset(word.strip("_") for word in called),
        first=opening[1].strip("_") if opening else "",
        asks="?" in text,
        command=bool(_COMMAND.match(text)),
        notice=bool(_NOTICE.match(text)),
    )


def _stem(word: str) -> str:
    return word.removesuffix("s")[:6]


@lru_cache(maxsize=4096)
def _spellings(author: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """The single words that may stand for someone. Of a full name, that is the first."""
    found = (_WORD.search(name.casefold()) for name in (author, *names))
    return tuple(dict.fromkeys(match[0].strip("_") for match in found if match))


class _Directory:
    """The people of a stretch of chat. Of two who share a name, it means the one who spoke later."""

    def __init__(self, messages: Sequence[Said], chat: Sequence[Wording]) -> None:
        self.authors = {word: said.author for said in messages for word in _spellings(said.author, said.names)}
        uses = Counter(chain.from_iterable(self.authors.keys() & said.words for said in chat))
        calls = Counter(chain.from_iterable(said.called for said in chat))
        # Someone may be called `will` or `help`. Such a name counts only where it is plainly one.
        self.ordinary = {word for word in uses if len(word) < _SHORTEST_NAME or uses[word] >= 6 + 3 * calls[word]}

    def named(self, said: Wording) -> set[str]:
        words = self.authors.keys() & said.words
        return {self.authors[w] for w in words if w not in self.ordinary or w in said.called or w == said.first}

    def guessed(self, said: Wording) -> set[str]:
        """Those whose name is shortened or mistyped."""
        return {
            author
            for word in said.called | {said.first}
            if len(word) >= _SHORTEST_NAME
            for name, author in self.authors.items()
            if (word in said.called and (word in name or (len(name) > 4 and name[:4] == word[:4])))
            or (len(word) > 3 and name.startswith(word))
        }


class _Turn(NamedTuple):
    said: Said
    text: Wording
    named: set[str]


def said_of(said_id: str, event: Event, thread: str) -> Said:
    names = tuple(filter(None, (event.author_name, *event.message.handles)))
    return Said(said_id, event.author, names, event.text, event.at, thread)


def related(tx: Tx, trigger: Trigger) -> list[str]:
    """The ids of up to five of the channel's messages, best first. A reply in a thread has that thread for its context."""
    if not vendors.of(trigger.source).is_chat or trigger.message.in_thread or trigger.kind == "reaction":
        return []
    this, *earlier = (
        said_of(t.id, t, t.thread_id) for t in (trigger, *triggers.recent_in_channel(tx, trigger, WINDOW))
    )
    return rank(this, earlier)


def rank(message: Said, earlier: Sequence[Said], limit: int = 5, weights: Mapping[str, float] = WEIGHTS) -> list[str]:
    """Ids out of `earlier`, which is oldest first. The most relevant comes first."""
    thread = [said.id for said in earlier if message.thread and message.thread in (said.thread, said.id)]
    scores = {
        said.id: sum(weights.get(name, 0.0) * value for name, value in found.items())
        + (_ELSEWHERE if said.thread not in (None, said.id) else 0.0)
        for said, found in cues(message, earlier, max(limit, _NEAR))
    }
    best = sorted(scores, key=lambda key: -scores[key])
    return list(dict.fromkeys([*thread[-1:], *thread[:1], *reversed(thread), *best]))[: max(limit, 0)]


def cues(message: Said, earlier: Sequence[Said], near: int = _NEAR) -> Iterator[tuple[Said, Cues]]:
    """The candidates, newest first: the `near` latest, and any that a name or a rare word ties to the message."""
    me, ours = message.author, wording(message.text[:_READ_CHARACTERS])
    history, directory = _history(message, earlier)
    addressed = directory.named(ours) - {me} or directory.guessed(ours) - {me}
    partners, acquaintances = _partners(me, history)
    topic = ours.stems - {_stem(word) for word in ours.words if word in directory.authors}
    overlaps, author_overlaps = _overlaps(topic, history)
    totals = Counter(turn.said.author for turn in history)
    later = Counter[str]()  # How often each person has spoken since the candidate.
    called = False
    for distance, ((said, text, named), overlap) in enumerate(zip(history, overlaps, strict=True)):
        author, own, to_me = said.author, said.author == me, me in named
        since = later[author]
        later[author] += 1
        if not (distance < near or own or to_me or overlap > 0.5 or author in addressed or author in partners):
            continue
        far, same_addressee = math.log1p(distance), not addressed.isdisjoint(named)
        found = {
            "distance": far,
            "distance_for_few_words": far if len(ours.words) < 4 else 0.0,
            "minutes": math.log1p(min(abs((message.at - said.at).total_seconds()) / 60, _STALE_MINUTES)),
            "later_by_author": math.log1p(since),
            "length": math.log1p(len(text.words)),
            "shared_words": 5 * overlap / math.sqrt((len(text.stems) + 2) * (len(ours.stems) + 2)),
        }
        if own:
            found["own_later"] = math.log1p(since)
            found["own_first"] = later[me] == totals[me]
            found["own_latest_if_addressed" if addressed else "own_latest"] = since == 0
            found["own_to_addressee"] = same_addressee
        else:
            found["spoken_since"] = math.log1p(later[me])
            found["author_shares_words"] = math.log1p(author_overlaps.get(author, 0))
            found["question"] = text.asks
            found["command"] = text.command and distance < 2 and (same_addressee or not addressed)
            found["to_me"], found["latest_to_me"] = to_me, to_me and not called
            found["to_someone_else"] = bool(named) and not to_me
            found["to_addressee"] = same_addressee
        if addressed:
            found["by_addressee"] = author in addressed
        else:
            found["by_partner"], found["by_acquaintance"] = author in partners, author in acquaintances
            found["distance_for_newcomer"] = 0.0 if me in totals else far
        called |= to_me
        yield said, found


def _history(message: Said, earlier: Sequence[Said]) -> tuple[list[_Turn], _Directory]:
    """What people said, newest first, and who they are."""
    read = ((said, wording(said.text[:_READ_CHARACTERS])) for said in earlier)
    spoken = [(said, text) for said, text in read if not text.notice]
    directory = _Directory([*(said for said, _ in spoken), message], [text for _, text in spoken])
    return [_Turn(said, text, directory.named(text) - {said.author}) for said, text in reversed(spoken)], directory


def _partners(me: str, history: Sequence[_Turn]) -> tuple[set[str], set[str]]:
    """The people in `me`'s latest exchange, and all with whom `me` has recently spoken."""
    spoken_to = [turn.named for turn in history[:_LATELY] if turn.said.author == me and turn.named]
    callers = [turn.said.author for turn in history[:_LATELY] if me in turn.named]
    return set(callers[:1]).union(*spoken_to[:1]), set(callers).union(*spoken_to)


def _overlaps(topic: frozenset[str], history: Sequence[_Turn]) -> tuple[list[float], dict[str, float]]:
    """How much of the topic each turn shares, and each author lately. A word counts by its rarity in the channel."""
    shared = [turn.text.stems & topic for turn in history]
    rarity = {word: count**-0.5 if count <= 12 else 0.0 for word, count in Counter(chain(*shared)).items()}
    by_author: dict[str, set[str]] = defaultdict(set)
    for turn, words in zip(history[:_LATELY], shared, strict=False):
        by_author[turn.said.author] |= words
    authors = {author: math.fsum(map(rarity.__getitem__, words)) for author, words in by_author.items()}
    return [math.fsum(map(rarity.__getitem__, words)) for words in shared], authors
