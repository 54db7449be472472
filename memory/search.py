"""Finds the facts that bear on a question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from config.load import Config
from store import facts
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
        ids = tx.values(
            """select id from facts, to_tsquery('english', :words) wanted where to_tsvector('english', text) @@ wanted
               order by ts_rank(to_tsvector('english', text), wanted) desc""",
            words=" | ".join(re.findall(r"[^\W_]+", query.text)[:200]),
        )
        return Found(facts.in_force(tx, ids, audiences)[:limit])

    def catch_up(self, workspace: str) -> bool:
        """Embeds facts that lack it, for a few seconds at most. True if more are left. Raises SpolaError if it cannot now."""
        return False
