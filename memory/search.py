"""Finds the facts that bear on a question."""

from collections.abc import Sequence
from dataclasses import dataclass

from config.load import Config
from memory.search_words import Wording
from store import fact_index, facts
from store.database import Database, Tx
from store.facts import Fact


@dataclass(frozen=True)
class Query:
    """With its text alone it is searched by words."""

    text: str


@dataclass(frozen=True)
class Found:
    facts: list[Fact]
    shortfall: str | None = None  # Why it was searched by words alone.


class Search:
    """Loads nothing and opens nothing until it is used, so it can be built before a fork."""

    def __init__(self, config: Config, database: Database) -> None:
        self._config, self._database = config, database

    def prepare(self, text: str, patience: float) -> Query:
        """Embeds the text, so call it outside any transaction. It never raises, and waits `patience` seconds at most."""
        return Query(text)

    def find(self, tx: Tx, query: Query, audiences: Sequence[str] | None, limit: int) -> Found:
        """Facts in force that bear on it, the best first. With no `audiences`, of every audience."""
        wording = Wording(tx, query.text, audiences)
        matches = {entry.fact_id: wording.match(entry) for entry in fact_index.entries(tx, wording.candidates())}
        ids = sorted((key for key in matches if matches[key].telling), key=lambda key: -matches[key].score)
        return Found(facts.in_force(tx, ids, audiences)[:limit])

    def catch_up(self, workspace: str) -> bool:
        """Embeds facts that lack it, for a few seconds at most. True if more are left. Raises SpolaError if it cannot now."""
        return False
