"""Which earlier messages a chat message answers or continues, with no model.

Each candidate's score is a weighted sum of cues. `python -m bench.chat_context --fit` derives the weights.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from memory.chat.addressing import Directory, Wording, stem, wording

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
_ELSEWHERE = -1.0  # For a reply in another thread. Not fitted: the labelled chat has no threads.
_NEAR, _LATELY = 20, 100  # In messages.
_STALE_MINUTES = 60  # Beyond this, age tells no more: people answer yesterday's question.
_READ_CHARACTERS = 600


@dataclass(frozen=True)
class Said:
    id: str
    author: str
    names: tuple[str, ...]  # What others may call the author: handle, display name, real name.
    text: str
    at: datetime
    thread: str | None = None  # The id of its explicit thread's root.


class _Turn(NamedTuple):
    said: Said
    text: Wording
    named: set[str]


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
    topic = ours.stems - {stem(word) for word in ours.words if word in directory.authors}
    overlaps, author_overlaps = _overlaps(topic, history)
    totals = Counter(turn.said.author for turn in history)
    later: dict[str, int] = defaultdict(int)  # How often each person has spoken since the candidate.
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
            found["author_shares_words"] = math.log1p(author_overlaps[author])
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


def _history(message: Said, earlier: Sequence[Said]) -> tuple[list[_Turn], Directory]:
    """What people said, newest first, and who they are."""
    read = ((said, wording(said.text[:_READ_CHARACTERS])) for said in earlier)
    spoken = [(said, text) for said, text in read if not text.notice]
    people = [*((said.author, said.names) for said, _ in spoken), (message.author, message.names)]
    directory = Directory(people, [text for _, text in spoken])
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

    def weight(words: Iterable[str]) -> float:
        return math.fsum(map(rarity.__getitem__, words))

    authors = defaultdict(float, {author: weight(words) for author, words in by_author.items()})
    return [weight(words) if words else 0.0 for words in shared], authors
