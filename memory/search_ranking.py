"""Joins what words and meaning say of each fact into one order, and leaves out what does not bear on the question."""

from collections.abc import Iterable, Mapping, Sequence

from memory.search_words import Wording
from store.knowledge.fact_index import Entry

# Chosen on the `tune` questions of bench/recall.
_WORDS = 0.02  # What one rare word adds to a cosine.
_IDENTIFIER = 0.2  # A model hardly tells `v2.4` from `v2.5`.
_MOST_FROM_WORDS = 4
_MOST_OF_THE_QUESTION = 0.6
_ENGLISH_MODEL = {True: 0.5, False: 0.3}  # Its share in a pair's cosine, by whether the question is in English.


def weighted(vector: Sequence[float], seam: int, english: bool) -> Sequence[float]:
    """Its product with a fact's vector is a weighted mean of the cosines that a pair of models give."""
    if not seam:
        return vector
    share = _ENGLISH_MODEL[english]
    return [2 * value * (share if place < seam else 1 - share) for place, value in enumerate(vector)]


def ranked(wording: Wording, entries: Iterable[Entry], cosines: Mapping[int, float], floor: float) -> list[str]:
    """Fact ids, the best first."""
    scores = {}
    unknown = max([floor, *cosines.values()])  # Not being embedded yet must not sink a fact.
    for entry in entries:
        match, cosine = wording.match(entry), cosines.get(entry.key)
        score = (unknown if cosine is None else cosine) + _WORDS * min(match.score, _MOST_FROM_WORDS)
        score += _IDENTIFIER * match.named
        near = score >= floor or match.named or match.share >= _MOST_OF_THE_QUESTION
        if match.telling if cosine is None else near:
            scores[entry.fact_id] = (score, match.score)
    return sorted(scores, key=scores.__getitem__, reverse=True)
