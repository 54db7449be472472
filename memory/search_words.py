"""Scores facts by the words that they share with a question, as BM25 does: rare words and short facts count more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from store.database import Tx
from store.knowledge import fact_index, lexemes
from store.knowledge.fact_index import EVERY_FACT, Entry

_MOST_WORDS = 200
_POSTINGS = 6000  # Read for one question. Commoner words than fit in it only add to the score of what rarer ones found.
_CANDIDATES = 60
_USUAL_TERMS = 12
_RARE, _GOOD_PART = 0.7, 0.3
_FEW_FACTS = 100  # Among fewer, a single shared word is seldom chance.


@dataclass(frozen=True)
class Match:
    score: float  # 1 is about what one word gives that no other fact has.
    share: float  # Of the question's weight.
    named: bool  # It has an identifier that the question has.
    telling: bool  # More than chance would give.


class Wording:
    """A question's words, weighed among the facts that the asker may see."""

    def __init__(self, tx: Tx, text: str, audiences: Sequence[str] | None) -> None:
        self._tx = tx
        self.audiences = fact_index.every_audience(tx) if audiences is None else sorted(set(audiences))
        question = lexemes.of_question(tx, text)
        words, self.english = question.words[:_MOST_WORDS], question.english
        self._counts = fact_index.counts(tx, {EVERY_FACT}.union(*(word.terms for word in words)), self.audiences)
        self.facts = self._counts.get(EVERY_FACT, 0)
        self._weights = {word: self._weight(max(self._counts.get(term, 0) for term in word.terms)) for word in words}

    def _weight(self, count: float) -> float:
        count, facts = min(max(count, 1), self.facts), max(self.facts, _FEW_FACTS)
        return math.log(1 + (facts - count + 0.5) / (count + 0.5)) / math.log(1 + (facts - 0.5) / 1.5)

    def candidates(self, at_least: int) -> list[int]:
        chosen: dict[str, float] = {}
        room: float = _POSTINGS
        for word, weight in sorted(self._weights.items(), key=lambda pair: -pair[1]):
            terms = word.terms & self._counts.keys()
            room -= sum(self._counts[term] for term in terms)
            if room < 0 and chosen:
                break
            chosen |= dict.fromkeys(terms, weight)
        return fact_index.holding(self._tx, chosen, self.audiences, _POSTINGS, max(at_least, _CANDIDATES))

    def match(self, entry: Entry) -> Match:
        shared = [word for word in self._weights if not word.terms.isdisjoint(entry.terms)]
        if not shared:
            return Match(0, 0, named=False, telling=False)
        weight = sum(self._weights[word] for word in shared)
        share, named = weight / sum(self._weights.values()), any(word.identifier for word in shared)
        length = len({term.partition(":")[2] or term for term in entry.terms})
        score = weight / (0.85 + 0.15 * min(length / _USUAL_TERMS, 4))
        rare_name = any(word.name and self._weights[word] >= _RARE for word in shared)
        telling = named or rare_name or share >= _GOOD_PART or weight > 1 or self.facts < _FEW_FACTS
        return Match(score, share, named, telling)
