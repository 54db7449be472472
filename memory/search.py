"""Finds the facts that bear on a question: by its words, and by its meaning where that is to be had."""

import functools
import heapq
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import structlog

from config.errors import SpolaError
from config.load import Config
from memory.embeddings.base import Embedder, Loading, Unavailable, Vectors
from memory.embeddings.last_failure import LastFailure
from memory.embeddings.local import Local
from memory.search_ranking import ranked, weighted
from memory.search_words import Wording
from store.database import Database, Tx, clean
from store.knowledge import fact_index, fact_vectors, facts
from store.knowledge.facts import Fact

log = structlog.get_logger()

_SPARE = 12  # More neighbours than are wanted, since words may change their order.
_BATCH = 32
_CATCH_UP_SECONDS, _LOADING_SECONDS = 3, 8
_LONGEST = 8000  # Characters of a question that are read.


@dataclass(frozen=True)
class Query:
    """With its text alone it is searched by words."""

    text: str
    vector: Sequence[float] = ()
    model: str = ""
    shortfall: str | None = None
    seam: int = 0


@dataclass(frozen=True)
class Found:
    facts: list[Fact]
    shortfall: str | None = None  # Why it was searched by words alone.


def _by_words(why: object) -> str:
    return f"Searched by words alone: {why}."


class Search:
    """Loads nothing and opens nothing until it is used, so it can be built before a fork."""

    def __init__(self, config: Config, database: Database) -> None:
        self._config, self._database, self._keys = config, database, config.settings.memory
        self.last_failure = LastFailure(config)
        self._in_use = False
        self._embedder: Embedder | None = None
        self._making = threading.Lock()

    def resume(self) -> None:
        """At the daemon's start, before it forks: the model may have changed, and its parts can share one SDK."""
        if self._keys.embeddings == "none":
            return
        self._source()
        for workspace in self._config.settings.workspaces:
            with self._database.tx(workspace) as tx:
                fact_index.want_vectors(tx)

    def close(self) -> None:
        """Lets the local model's process go, as the end of this process would."""
        if isinstance(self._embedder, Local):
            self._embedder.close()

    def prepare(self, text: str, patience: float, payer: str) -> Query:
        """Embeds the text, so call it outside any transaction. It never raises, and waits `patience` seconds at most.

        `payer` is the workspace whose budget an endpoint's call counts against.
        """
        if self._keys.embeddings == "none":
            return Query(text, shortfall=_by_words('memory.embeddings is "none"'))
        if not text.strip():
            return Query(text)
        answer: Future[Query] = Future()
        if patience > 0:
            embed = functools.partial(self._embedded, text, patience, payer)
            threading.Thread(target=lambda: answer.set_result(embed()), daemon=True).start()
        try:
            return answer.result(max(patience, 0))
        except TimeoutError:
            return Query(text, shortfall=_by_words("the embedding model was not ready in time"))

    def _embedded(self, text: str, patience: float, payer: str) -> Query:
        try:
            if not (self._in_use or self._has_facts()):
                return Query(text)
            asked = self._keys.embeddings_query_prefix + clean(self._config.redactor(text[:_LONGEST]))[: facts.LONGEST]
            vectors = self._embed([asked], patience, payer, questions=True)
            return Query(text, vectors.rows[0], self._model(vectors.model), seam=vectors.seam)
        except Exception as error:  # The edge of a thread, and words can still be searched
            if not isinstance(error, SpolaError):
                log.warning("a question could not be embedded", error=error, exc_info=True)
            return Query(text, shortfall=self._config.redactor(_by_words(error)))

    def find(self, tx: Tx, query: Query, audiences: Sequence[str] | None, limit: int) -> Found:
        """Facts in force that bear on it, the best first. With no `audiences`, of every audience."""
        wording = Wording(tx, query.text[:_LONGEST], audiences)
        keys, cosines, shortfall = set(wording.candidates(limit)), dict[int, float](), query.shortfall
        if query.vector and wording.facts:
            space = fact_vectors.space_of(tx, query.model, len(query.vector))
            if is_open := fact_vectors.is_open(tx, space):
                near = fact_vectors.shortlist(tx, space, query.vector, wording.audiences, wording.facts)
                vector = weighted(query.vector, query.seam, wording.english)
                cosines = fact_vectors.cosines(tx, space, vector, keys.union(near))
                keys.update(heapq.nlargest(limit + _SPARE, cosines, key=cosines.__getitem__))
            if not is_open or fact_index.lacks_vectors(tx, wording.audiences):
                shortfall = "Facts that are not embedded yet were searched by words alone."
                fact_index.want_vectors(tx)  # The chore gives up on a model that stays away, and now it is back.
        entries = fact_index.entries(tx, keys)
        ids = ranked(wording, entries, cosines, self._keys.embeddings_floor)
        return Found(facts.in_force(tx, ids[:limit], audiences), shortfall)

    def catch_up(self, workspace: str) -> bool:
        """Embeds facts that lack it, for a few seconds at most. True if more are left. Raises SpolaError if it cannot now."""
        if self._keys.embeddings == "none":
            return False
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        with self._database.tx(workspace) as tx:
            # Only its answer tells whether the model is still the one that embedded the others.
            batch = fact_vectors.waiting(tx, _BATCH) or fact_vectors.any_fact(tx)
        while batch and time.monotonic() < deadline:
            texts = [self._keys.embeddings_fact_prefix + text for text in batch.values()]
            try:
                vectors = self._embed(texts, _LOADING_SECONDS, workspace)
            except Loading:
                break
            with self._database.tx(workspace) as tx:
                space = fact_vectors.space_of(tx, self._model(vectors.model), len(vectors.rows[0]))
                fact_vectors.put(tx, space, dict(zip(batch, vectors.rows, strict=True)))
                batch = fact_vectors.waiting(tx, _BATCH)
        return bool(batch)

    def _embed(self, texts: Sequence[str], patience: float, payer: str, questions: bool = False) -> Vectors:
        try:
            self._require_pgvector()
            vectors = self._source().embed(texts, patience, payer, questions)
        except Unavailable as error:
            if not isinstance(error, Loading):
                self.last_failure.write(error)
            raise
        self.last_failure.clear()
        return vectors

    def _model(self, identity: str) -> str:
        return f"{identity} {self._keys.embeddings_fact_prefix}"

    def _has_facts(self) -> bool:
        for workspace in self._config.settings.workspaces:
            with self._database.tx(workspace) as tx:
                if fact_vectors.any_fact(tx):
                    return True
        return False

    def _require_pgvector(self) -> None:
        self._in_use = self._in_use or fact_vectors.enable(self._database)
        if not self._in_use:
            raise Unavailable(fact_vectors.MISSING)

    def _source(self) -> Embedder:
        config = self._config
        with self._making:
            if self._embedder is None and self._keys.embeddings == "endpoint":
                from memory.embeddings.endpoint import Endpoint

                self._embedder = Endpoint(config.settings, self._database)
            elif self._embedder is None:
                beside = config.file.parent if config.file else config.home
                self._embedder = Local(self._keys.embeddings_models, beside, config.home)
            return self._embedder
