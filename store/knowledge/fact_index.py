"""The index of the facts in force: their terms, and whether each has a vector."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ports.audience import SEEN
from store.database import Tx
from store.knowledge import lexemes
from store.tasks import jobs

EVERY_FACT = "*"  # A term that each fact has, so that they are counted like any other.


@dataclass(frozen=True)
class Entry:
    key: int
    fact_id: str
    terms: frozenset[str]


def key_of(fact_id: str) -> int:
    return int.from_bytes(hashlib.sha256(fact_id.encode()).digest()[:8]) % 2**63


def add(tx: Tx, fact_id: str, text: str, audience: str) -> None:
    tx.run(
        """with entry as (
               insert into fact_index (key, fact_id, audience, terms) values (:key, :id, :audience, :terms) returning *)
           insert into fact_terms (term, key, audience) select unnest(terms), key, audience from entry""",
        key=key_of(fact_id), id=fact_id, audience=audience, terms=[EVERY_FACT, *lexemes.of_fact(tx, text)],
    )  # fmt: skip


def remove(tx: Tx, fact_id: str) -> None:
    """Also deletes its vector."""
    tx.run(
        """with gone as (delete from fact_index where key = :key returning terms, audience)
           delete from fact_terms
           where term = any(cast((select terms from gone) as text[])) and audience = (select audience from gone) and key = :key""",
        key=key_of(fact_id),
    )


def is_empty(tx: Tx) -> bool:
    return not tx.exists("select from fact_index")


def lacks_vectors(tx: Tx, audiences: Sequence[str] | None) -> bool:
    return tx.exists(f"select from fact_index where not embedded and {SEEN}", audiences=audiences)


def request_vectors(tx: Tx) -> None:
    """Adds the job that embeds facts, unless it exists already or there are no facts."""
    if not (is_empty(tx) or tx.exists("select from chores where kind = 'embed'")):
        jobs.put(tx, "embed")


def texts(tx: Tx, limit: int, embedded: bool) -> dict[int, str]:
    """The texts of facts that have, or lack, a vector, by their keys."""
    sql = """select key, (select text from facts where id = fact_id) from fact_index where embedded = :embedded
             order by key limit :limit"""
    return dict(tx.run(sql, embedded=embedded, limit=limit).all())


def counts(tx: Tx, terms: Iterable[str], audiences: Sequence[str] | None) -> dict[str, int]:
    """How many facts have each term. A term that none has is left out."""
    sql = f"select term, count(*) from fact_terms where term = any(:terms) and {SEEN} group by term"
    return dict(tx.run(sql, terms=list(terms), audiences=audiences).all())


def best_keys(tx: Tx, weights: Mapping[str, float], audiences: Sequence[str] | None, limit: int) -> list[int]:
    """The keys of the facts whose terms weigh most."""
    return tx.values(
        f"""select key from fact_terms
            join unnest(cast(:terms as text[]), cast(:weights as float8[])) asked (wanted, weight) on term = wanted
            where term = any(cast(:terms as text[])) and {SEEN} group by key order by sum(weight) desc, key limit :limit""",
        terms=list(weights), weights=list(weights.values()), audiences=audiences, limit=limit,
    )  # fmt: skip


def entries(tx: Tx, keys: Iterable[int]) -> list[Entry]:
    return tx.all(Entry, "select * from fact_index where key = any(cast(:keys as bigint[]))", keys=list(keys))
