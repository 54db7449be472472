"""Orders facts by the words that they share with a question, weighted as in BM25, and by their meaning."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from store.database import Tx
from store.knowledge import fact_index, lexemes
from store.knowledge.fact_index import EVERY_FACT, Entry

_MOST_WORDS = 200
_CANDIDATES = 60
_USUAL_TERMS = 12
_FEW_FACTS = 100  # Among fewer, a single shared word is seldom chance.
# These were chosen on the `tune` questions of bench/recall.
_RARE, _GOOD_SHARE, _LARGE_SHARE = 0.7, 0.3, 0.6
_WORD_BONUS = 0.02  # What one rare word adds to a cosine.
_MOST_BONUS_WORDS = 4
_IDENTIFIER_BONUS = 0.2  # A model hardly tells `v2.4` from `v2.5`.


@dataclass(frozen=True)
class Match:
    score: float = 0  # A word that no other fact has gives about 1.
    share: float = 0  # Of the question's weight.
    has_identifier: bool = False
    is_significant: bool = False  # More than chance would give.


class QuestionWords:
    """A question's words, weighted by their rarity among the facts that the asker may see."""

    def __init__(self, tx: Tx, text: str, audiences: Sequence[str] | None) -> None:
        self._tx, self._audiences = tx, audiences
        question = lexemes.of_question(tx, text)
        words, self.is_english = question.words[:_MOST_WORDS], question.english
        counts = fact_index.counts(tx, {EVERY_FACT}.union(*(word.terms for word in words)), audiences)
        self.fact_count = counts.get(EVERY_FACT, 0)
        self._weights = {word: self._weight(max(counts.get(term, 0) for term in word.terms)) for word in words}

    def _weight(self, count: int) -> float:
        count, facts = max(count, 1), max(self.fact_count, _FEW_FACTS)
        return math.log(1 + (facts - count + 0.5) / (count + 0.5)) / math.log(1 + (facts - 0.5) / 1.5)

    def candidates(self, at_least: int) -> list[int]:
        weights = {term: weight for word, weight in self._weights.items() for term in word.terms}
        return fact_index.best_keys(self._tx, weights, self._audiences, max(at_least, _CANDIDATES))

    def match(self, entry: Entry) -> Match:
        shared = [word for word in self._weights if not word.terms.isdisjoint(entry.terms)]
        if not shared:
            return Match()
        weight = sum(self._weights[word] for word in shared)
        share, has_identifier = weight / sum(self._weights.values()), any(word.identifier for word in shared)
        length = len({term.partition(":")[2] or term for term in entry.terms})
        score = weight / (0.85 + 0.15 * min(length / _USUAL_TERMS, 4))
        is_distinctive = has_identifier or any(word.name and self._weights[word] >= _RARE for word in shared)
        is_significant = is_distinctive or share >= _GOOD_SHARE or weight > 1 or self.fact_count < _FEW_FACTS
        return Match(score, share, has_identifier, is_significant)


def ranked(words: QuestionWords, entries: Iterable[Entry], cosines: Mapping[int, float], floor: float) -> list[str]:
    """The ids of the relevant facts, the best first."""
    scores = {}
    best_cosine = max([floor, *cosines.values()])  # For a fact with no vector yet, which must not rank lower for that.
    for entry in entries:
        match = words.match(entry)
        bonus = _WORD_BONUS * min(match.score, _MOST_BONUS_WORDS) + _IDENTIFIER_BONUS * match.has_identifier
        score = cosines.get(entry.key, best_cosine) + bonus
        is_near = score >= floor or match.has_identifier or match.share >= _LARGE_SHARE
        if is_near if entry.key in cosines else match.is_significant:
            scores[entry.fact_id] = (score, match.score)
    return sorted(scores, key=scores.__getitem__, reverse=True)
