"""The index that finds facts in force by their terms. No read of it grows with the number of facts that have a term."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from store.database import Tx
from store.knowledge import lexemes
from store.tasks import jobs

EVERY_FACT = "*"  # A term that each fact has, so that they are counted like any other.
_KEYS = 2**63
_SAMPLE = 128
VISIBLE = "audience = any(cast(:audiences as text[]))"
_EACH_AUDIENCE = "unnest(cast(:audiences as text[])) shown"
_POSTINGS = "select key from fact_terms where term = wanted and audience = shown order by key"


@dataclass(frozen=True)
class Entry:
    key: int
    fact_id: str
    terms: frozenset[str]


def key_of(fact_id: str) -> int:
    return int.from_bytes(hashlib.sha256(fact_id.encode()).digest()[:8]) % _KEYS


def add(tx: Tx, fact_id: str, text: str, audience: str) -> None:
    """In the transaction that stores the fact."""
    tx.run(
        """with entry as (
               insert into fact_index (key, fact_id, audience, terms) values (:key, :id, :audience, :terms) returning *)
           insert into fact_terms (term, key, audience) select unnest(terms), key, audience from entry""",
        key=key_of(fact_id), id=fact_id, audience=audience, terms=[EVERY_FACT, *lexemes.of_fact(tx, text)],
    )  # fmt: skip


def remove(tx: Tx, fact_id: str) -> None:
    """When it is superseded or forgotten. Its vector goes with it."""
    tx.run(
        """with gone as (delete from fact_index where key = :key returning terms, audience)
           delete from fact_terms
           where term = any(cast((select terms from gone) as text[])) and audience = (select audience from gone) and key = :key""",
        key=key_of(fact_id),
    )


def every_audience(tx: Tx) -> list[str]:
    """Steps from each to the next in the index, and so reads one row for each."""
    first = f"select min(audience) from fact_terms where term = '{EVERY_FACT}'"
    return tx.values(
        f"""with recursive found (name) as (({first}) union all
                select ({first} and audience > name) from found where name is not null)
            select name from found where name is not null"""
    )


def lacks_vectors(tx: Tx, audiences: Sequence[str]) -> bool:
    sql = f"select exists (select from fact_index where not embedded and {VISIBLE})"
    return bool(tx.value(sql, audiences=list(audiences)))


def want_vectors(tx: Tx) -> None:
    """Asks for the chore that embeds, unless it is asked for already or there is nothing to embed."""
    if tx.value("select exists (select from fact_index) and not exists (select from chores where kind = 'embed')"):
        jobs.put(tx, "embed")


def counts(tx: Tx, terms: Iterable[str], audiences: Sequence[str]) -> dict[str, float]:
    """How many facts have each term. Beyond a sample it is estimated, from how densely the sample's keys lie."""
    rows = tx.run(
        f"""select wanted, sum(case when found < {_SAMPLE} then found else {_SAMPLE * _KEYS} / cast(highest as float8) end)
            from unnest(string_to_array(:terms, ' ')) wanted, {_EACH_AUDIENCE}, lateral (
                select count(*) found, max(key) highest from ({_POSTINGS} limit {_SAMPLE}) sample) c
            where found > 0 group by wanted""",
        terms=" ".join(terms), audiences=list(audiences),
    )  # fmt: skip
    return {row[0]: row[1] for row in rows}


def holding(tx: Tx, weights: Mapping[str, float], audiences: Sequence[str], each: int, limit: int) -> list[int]:
    """The keys of the facts whose terms weigh most, out of `each` for each term and audience."""
    return tx.values(
        f"""select key from unnest(cast(:terms as text[]), cast(:weights as float8[])) asked (wanted, weight),
                            {_EACH_AUDIENCE}, lateral ({_POSTINGS} limit :each) postings
            group by key order by sum(weight) desc, key limit :limit""",
        terms=list(weights), weights=list(weights.values()), audiences=list(audiences), each=each, limit=limit,
    )  # fmt: skip


def entries(tx: Tx, keys: Iterable[int]) -> list[Entry]:
    rows = tx.run(
        """select key, fact_id, array_to_string(terms, ' ') from unnest(cast(:keys as bigint[])) wanted,
                  lateral (select * from fact_index where key = wanted limit 1) entry""",
        keys=list(keys),
    )
    return [Entry(key, fact_id, frozenset(terms.split(" "))) for key, fact_id, terms in rows]
