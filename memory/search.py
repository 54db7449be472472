"""Finds the facts that are relevant to a question: by its words, and by its meaning where embeddings are available."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import structlog

from config.errors import SpolaError
from config.load import Config
from config.process import background
from config.settings import DEFAULT_MODEL
from memory.embeddings.base import Embedder, Unavailable, Vectors, joined
from memory.embeddings.last_failure import LastFailure
from memory.embeddings.local import Local
from memory.ranking import QuestionWords, ranked
from store.database import Database, Tx, clean
from store.knowledge import fact_index, fact_vectors, facts
from store.knowledge.facts import Fact

log = structlog.get_logger()

NOT_EMBEDDED = "Facts that are not embedded yet were searched by words alone."
NOT_ENGLISH = "The embedding model knows only English, so only facts that share a word with the question were found."
_SPARE = 12  # More neighbours than are wanted, since words may change their order.
_BATCH = 32
_CATCH_UP_SECONDS = 3
_LONGEST = 8000  # Characters of a question that are read.


@dataclass(frozen=True)
class Query:
    """A query without a vector is searched by words."""

    text: str
    vector: Sequence[float] = ()
    model: str = ""
    shortfall: str | None = None  # Why it has no vector.


@dataclass(frozen=True)
class Found:
    facts: list[Fact]
    shortfall: str | None = None  # Why facts may have been missed.


def _by_words(text: str, why: object) -> Query:
    return Query(text, shortfall=f"Searched by words alone: {why}.")


class Search:
    """Loads nothing and opens nothing until it is used, so it can be built before a fork."""

    def __init__(self, config: Config, database: Database) -> None:
        self._config, self._database, self._settings = config, database, config.settings.memory
        self.last_failure = LastFailure(config)
        self._has_pgvector = False

    @cached_property
    def embedders(self) -> Sequence[Embedder]:
        if self._settings.embeddings == "endpoint":
            from memory.embeddings.endpoint import Endpoint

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
        if not self._has_facts():  # An empty memory must not download, load or pay for a model.
            return Query(text)
        question = clean(self._config.redactor(text[:_LONGEST]))[: facts.LONGEST]
        vectors = self._embed([self._settings.embeddings_query_prefix + question], payer)
        return Query(text, vectors.rows[0], vectors.model)

    def find(self, tx: Tx, query: Query, audiences: Sequence[str] | None, limit: int) -> Found:
        """The relevant facts in force, the best first. With no `audiences`, of every audience."""
        words = QuestionWords(tx, query.text[:_LONGEST], audiences)
        keys, cosines, shortfall = set(words.candidates(limit)), dict[int, float](), query.shortfall
        if query.vector and words.fact_count:
            # To an English model, any two texts in another language look alike.
            is_understood = words.is_english or self._settings.embeddings_model != DEFAULT_MODEL
            shortfall, nearest = (None, limit + _SPARE) if is_understood else (NOT_ENGLISH, 0)
            cosines = fact_vectors.cosines(tx, query.model, query.vector, audiences, keys, nearest)
            keys.update(cosines)
            if not fact_vectors.exist(tx, query.model) or fact_index.lacks_vectors(tx, audiences):
                shortfall = NOT_EMBEDDED
                fact_index.request_vectors(tx)  # The job may have given up while the model was unavailable.
        ids = ranked(words, fact_index.entries(tx, keys), cosines, self._settings.embeddings_floor)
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
                fact_vectors.put(tx, vectors.model, dict(zip(batch, vectors.rows, strict=True)))
                batch = fact_index.texts(tx, _BATCH, embedded=False)
        return bool(batch)

    def _embed(self, texts: Sequence[str], payer: str) -> Vectors:
        try:
            self._has_pgvector = self._has_pgvector or fact_vectors.enable(self._database)
            if not self._has_pgvector:
                raise Unavailable(fact_vectors.MISSING)
            vectors = joined([embedder.embed(texts, payer) for embedder in self.embedders])
        except Unavailable as error:
            self.last_failure.write(error)
            raise
        self.last_failure.clear()
        return Vectors(f"{vectors.model} {self._settings.embeddings_fact_prefix}", vectors.rows)

    def _has_facts(self) -> bool:
        for workspace in self._config.settings.workspaces:
            with self._database.tx(workspace) as tx:
                if not fact_index.is_empty(tx):
                    return True
        return False
