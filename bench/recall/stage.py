"""A real PostgreSQL and a local model, with the set's facts stored as any fact is."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from config.load import load
from config.settings import DEFAULT_MODEL
from memory.search import Search
from spola.daemon.stores import open_stores
from store.database import Database
from store.knowledge import facts

WORKSPACE = "default"


class Question(NamedTuple):
    fact: str
    split: str
    language: str
    text: str


def _rows(name: str) -> list[list[str]]:
    return [line.split("\t") for line in Path(__file__).with_name(name).read_text().splitlines()]


def texts() -> dict[str, str]:
    return {row[0]: row[1] for row in _rows("facts.tsv")}


def questions(split: str) -> list[Question]:
    return [Question(*row) for row in _rows("questions.tsv") + _rows("tuning.tsv") if row[1] == split]


@contextmanager
def staged(models: Sequence[str] = (DEFAULT_MODEL,), keep: Path | None = None) -> Iterator[tuple[Database, Search]]:
    """The store in `keep` is used again by a later run."""
    with tempfile.TemporaryDirectory() as passing:
        (home := keep or Path(passing)).mkdir(exist_ok=True)
        named = json.dumps(models if len(models) > 1 else models[0])
        (home / "spola.toml").write_text(f"memory.embeddings_model = {named}")
        config = load(home=home, environ={})
        with open_stores(config) as stores, closing(Search(config, stores.database)) as search:
            with stores.database.tx(WORKSPACE) as tx:
                for name, text in () if facts.latest(tx, None, 1) else texts().items():
                    facts.add(tx, facts.Statement(text=text, audience="team", author="Member", source=name))
            while search.catch_up(WORKSPACE):
                pass
            yield stores.database, search
