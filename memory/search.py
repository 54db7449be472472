"""Finds the facts that are relevant to a question: by its words, and by its meaning where embeddings are available."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import structlog

from config.errors import SpolaError
from config.load import Config
from config.process import background
from config.settings import DEFAULT_MODEL
from memory.embeddings.embedders import Endpoint, Local, Unavailable, Vectors, joined
from memory.embeddings.last_failure import LastFailure
from store.database import Database, Tx, clean
from store.knowledge import fact_index, facts, lexemes
from store.knowledge.fact_index import EVERY_FACT, Entry
from store.knowledge.facts import Fact

log = structlog.get_logger()

NOT_EMBEDDED = "Facts that are not embedded yet were searched by words alone."
NOT_ENGLISH = "The embedding model knows only English, so only facts that share a word with the question were found."
_SPARE = 12  # More neighbours than are wanted, since words may change their order.
_BATCH = 32
_CATCH_UP_SECONDS = 3
_LONGEST_QUESTION = 8000  # Characters that are read.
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
class Query:
    """A query without a vector is searched by words."""

    text: str
    vector: Sequence[float] = ()
    model: str = ""
    shortfall: str | None = None  # Why it has no vector.


class Found(NamedTuple):
    facts: list[Fact]
    shortfall: str | None = None  # Why facts may have been missed.


class Match(NamedTuple):
    score: float = 0  # A word that no other fact has gives about 1.
    share: float = 0  # Of the question's weight.
    has_identifier: bool = False
    is_significant: bool = False  # More than chance would give.


class QuestionWords:
    """A question's words, weighted as in BM25 by their rarity among the facts that the asker may see."""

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

    def rank(self, entries: Iterable[Entry], cosines: Mapping[int, float], floor: float) -> list[str]:
        """The ids of the relevant facts, the best first."""
        scores = {}
        best_cosine = max([floor, *cosines.values()])  # A fact with no vector yet must not rank lower for that.
        for entry in entries:
            match = self.match(entry)
            bonus = _WORD_BONUS * min(match.score, _MOST_BONUS_WORDS) + _IDENTIFIER_BONUS * match.has_identifier
            score = cosines.get(entry.key, best_cosine) + bonus
            is_near = score >= floor or match.has_identifier or match.share >= _LARGE_SHARE
            if is_near if entry.key in cosines else match.is_significant:
                scores[entry.fact_id] = (score, match.score)
        return sorted(scores, key=scores.__getitem__, reverse=True)


def _by_words(text: str, why: object) -> Query:
    return Query(text, shortfall=f"Searched by words alone: {why}.")


class Search:
    """Loads nothing and opens nothing until it is used, so it can be built before a fork."""

    def __init__(self, config: Config, database: Database) -> None:
        self._config, self._database, self._settings = config, database, config.settings.memory
        self.last_failure = LastFailure(config)
        self._has_pgvector = False

    @cached_property
    def embedders(self) -> Sequence[Local | Endpoint]:
        if self._settings.embeddings == "endpoint":
            return [Endpoint(self._config.settings, self._database)]
        return [Local(name, self._config.folder, self._config.home) for name in self._settings.embeddings_models]

    def resume(self) -> None:
        """Call it at the daemon's start, since the model may have changed."""
        if self._settings.embeddings == "none":
            return
        _ = self.embedders  # An endpoint's SDK is slow to import, so that is done once, before any fork.
        for workspace in self._config.settings.workspaces:
            with self._database.tx(workspace) as tx:
                fact_index.request_vectors(tx)

    def close(self) -> None:
        """Lets the local model's process end, as the end of this process would."""
        for embedder in self.embedders:
            if isinstance(embedder, Local):
                embedder.close()

    def prepare(self, text: str, timeout: float, payer: str) -> Query:
        """Embeds the text, so call it outside any transaction. It never raises, and waits `timeout` seconds at most.

        `payer` is the workspace whose budget an endpoint's call counts against.
        """
        if self._settings.embeddings == "none":
            return _by_words(text, 'memory.embeddings is "none"')
        if not text.strip():
            return Query(text)
        try:
            if timeout <= 0:
                raise TimeoutError
            return background.start(lambda: self._embed_question(text, payer)).result(timeout)
        except TimeoutError:
            return _by_words(text, "the embedding model was not ready in time")
        except Exception as error:  # Whatever has failed, words can still be searched.
            if not isinstance(error, SpolaError):
                log.warning("a question could not be embedded", error=error, exc_info=True)
            return _by_words(text, self._config.redactor(str(error)))

    def _embed_question(self, text: str, payer: str) -> Query:
        if not any(map(self._has_facts, self._config.settings.workspaces)):
            return Query(text)  # An empty memory must not download, load or pay for a model.
        question = clean(self._config.redactor(text[:_LONGEST_QUESTION]))[: facts.LONGEST]
        vectors = self._embed([self._settings.embeddings_query_prefix + question], payer)
        return Query(text, vectors.rows[0], vectors.model)

    def find(self, tx: Tx, query: Query, audiences: Sequence[str] | None, limit: int) -> Found:
        """The relevant facts in force, the best first. With no `audiences`, of every audience."""
        words = QuestionWords(tx, query.text[:_LONGEST_QUESTION], audiences)
        keys, cosines, shortfall = set(words.candidates(limit)), dict[int, float](), query.shortfall
        if query.vector and words.fact_count:
            # To an English model, any two texts in another language look alike.
            is_understood = words.is_english or self._settings.embeddings_model != DEFAULT_MODEL
            shortfall, nearest = (None, limit + _SPARE) if is_understood else (NOT_ENGLISH, 0)
            cosines = fact_index.cosines(tx, query.model, query.vector, audiences, keys, nearest)
            keys.update(cosines)
            if not fact_index.has_vectors(tx, query.model) or fact_index.lacks_vectors(tx, audiences):
                shortfall = NOT_EMBEDDED
                fact_index.request_vectors(tx)  # The job may have given up while the model was unavailable.
        ids = words.rank(fact_index.entries(tx, keys), cosines, self._settings.embeddings_floor)
        return Found(facts.in_force(tx, ids[:limit], audiences), shortfall)

    def catch_up(self, workspace: str) -> bool:
        """Embeds new facts for a few seconds, once the model is loaded. True if more are left. Raises SpolaError."""
        if self._settings.embeddings == "none":
            return False
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        with self._database.tx(workspace) as tx:
            # If all are embedded, one is embedded again: only the model's answer shows whether it has changed.
            batch = fact_index.texts(tx, _BATCH, embedded=False) or fact_index.texts(tx, 1, embedded=True)
        while batch and time.monotonic() < deadline:
            vectors = self._embed([self._settings.embeddings_fact_prefix + text for text in batch.values()], workspace)
            with self._database.tx(workspace) as tx:
                fact_index.put_vectors(tx, vectors.model, dict(zip(batch, vectors.rows, strict=True)))
                batch = fact_index.texts(tx, _BATCH, embedded=False)
        return bool(batch)

    def _embed(self, texts: Sequence[str], payer: str) -> Vectors:
        try:
            self._has_pgvector = self._has_pgvector or fact_index.enable_vectors(self._database)
            if not self._has_pgvector:
                raise Unavailable(fact_index.NO_PGVECTOR)
            vectors = joined([embedder.embed(texts, payer) for embedder in self.embedders])
        except Unavailable as error:
            self.last_failure.write(error)
            raise
        self.last_failure.clear()
        return Vectors(f"{vectors.model} {self._settings.embeddings_fact_prefix}", vectors.rows)

    def _has_facts(self, workspace: str) -> bool:
        with self._database.tx(workspace) as tx:
            return not fact_index.is_empty(tx)
