"""Which earlier messages a chat message answers or continues, with no model.

Each candidate's score is a weighted sum of cues. `python -m bench.chat_context --fit` derives the weights.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from memory.addressing import Directory, wording

Cues = dict[str, float]

WEIGHTS: Mapping[str, float] = {
    "already_answered": -2.0,
    "by_addressee": 4.7,
    "by_addressee_to_me": 0.0,
    "by_addressee_unanswered": -0.3,
    "by_partner": 1.6,
    "command": 0.8,
    "distance": -0.5,
    "later_by_author": -0.4,
    "latest_to_me": 0.6,
    "minutes": -0.9,
    "newcomer_distance": -0.8,
    "opening": -0.4,
    "own": -0.6,
    "own_latest": 2.2,
    "own_latest_addressed": 1.4,
    "own_to_addressee": 1.6,
    "question": 0.4,
    "shared_words": 3.3,
    "to_me": 1.1,
    "to_someone_else": -1.5,
}
_ELSEWHERE = -1.0  # For a reply in another thread. Not fitted: the labelled chat has no threads.
_NEAR = 20
_READ_CHARACTERS = 600


@dataclass(frozen=True)
class Said:
    id: str
    author: str
    names: tuple[str, ...]  # What others may call the author: handle, display name, real name.
    text: str
    at: datetime
    thread: str | None = None  # The id of its explicit thread's root.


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
    read = ((said, wording(said.text[:_READ_CHARACTERS])) for said in earlier)
    spoken = [(said, text) for said, text in read if not text.notice]
    ours, me = wording(message.text[:_READ_CHARACTERS]), message.author
    uses = Counter(chain.from_iterable(text.words for _, text in spoken))
    as_name = Counter(chain.from_iterable(text.called for _, text in spoken))
    people = [(said.author, said.names) for said, _ in spoken]
    directory = Directory([*people, (me, message.names)], uses, as_name)
    addressed = directory.named(ours) - {me} or directory.guessed(ours) - {me}
    history = [(said, text, directory.named(text) - {said.author}) for said, text in reversed(spoken)]
    partners = _partners(me, [(said.author, named) for said, _, named in history])
    rarity = {word: 1 / uses[word] for word in ours.words if 0 < uses[word] <= 8 and word not in directory.authors}
    rare = frozenset(rarity)
    left = Counter(author for author, _ in people)
    newcomer = me not in left
    later: Counter[str] = Counter()
    calls = 0
    for distance, (said, text, named) in enumerate(history):
        author = said.author
        own, to_me, later_by_author = author == me, me in named, later[author]
        later[author] += 1
        shared = text.words & rare
        if not (distance < near or own or to_me or shared or author in addressed or author in partners):
            continue
        latest = later_by_author == 0
        found = {
            "distance": math.log1p(distance),
            "minutes": math.log1p(abs((message.at - said.at).total_seconds()) / 60),
            "later_by_author": math.log1p(later_by_author),
            "shared_words": math.log1p(math.fsum(rarity[word] for word in shared)),
            "to_someone_else": bool(named) and not own and not to_me,
            "question": text.asks and not own,
            "opening": later[author] == left[author] and not named,
            "command": text.command and distance < 3 and not own,
        }
        if addressed:
            found["by_addressee"] = author in addressed
            found["by_addressee_to_me"] = author in addressed and to_me
            found["by_addressee_unanswered"] = author in addressed and not later[me]
            found["own_to_addressee"] = own and bool(named & addressed)
            found["own_latest_addressed"] = own and latest
        else:
            found["own"] = own
            found["own_latest"] = own and latest
            found["by_partner"] = author in partners
            found["newcomer_distance"] = math.log1p(distance) if newcomer else 0.0
        found["to_me"] = to_me
        found["latest_to_me"] = to_me and not calls
        found["already_answered"] = 0.0 if own else math.log1p(later[me])
        calls += to_me
        yield said, found


def _partners(me: str, newest_first: Sequence[tuple[str, set[str]]]) -> set[str]:
    """Whom `me` last spoke to, and who last spoke to `me`."""
    spoken_to = next((named for author, named in newest_first if author == me and named), set())
    return spoken_to | next(({author} for author, named in newest_first if me in named), set())
