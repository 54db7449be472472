"""The search index of the facts in force: their terms, and their vectors in pgvector.

The vectors' table is made on first use, so Spola also runs on a server without the extension. A workspace holds the
vectors of one model at a time, which the column `space` identifies.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import exc

from ports.audience import SEEN
from store.database import Database, Tx
from store.knowledge import lexemes
from store.tasks import jobs

EVERY_FACT = "*"  # A term that each fact has, so that they are counted like any other.
VECTORS_TABLE = "fact_vectors"
NO_PGVECTOR = (
    "PostgreSQL lacks pgvector 0.8 or later; install it, and as a superuser run `create extension vector` in Spola's "
    "database"
)


@dataclass(frozen=True)
class Entry:
    key: int
    fact_id: str
    terms: frozenset[str]


def key_of(fact_id: str) -> int:
    return int.from_bytes(hashlib.sha256(fact_id.encode()).digest()[:8]) % 2**63


def add(tx: Tx, fact_id: str, text: str, audience: str) -> None:
    sql = """with entry as (
                 insert into fact_index (key, fact_id, audience, terms) values (:key, :id, :audience, :terms) returning *)
             insert into fact_terms (term, key, audience) select unnest(terms), key, audience from entry"""
    tx.run(sql, key=key_of(fact_id), id=fact_id, audience=audience, terms=[EVERY_FACT, *lexemes.of_fact(tx, text)])


def remove(tx: Tx, fact_id: str) -> None:
    """Also deletes its vector."""
    sql = """with gone as (delete from fact_index where key = :key returning terms, audience)
             delete from fact_terms
             where term = any(cast((select terms from gone) as text[])) and audience = (select audience from gone) and key = :key"""
    tx.run(sql, key=key_of(fact_id))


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
    sql = f"""select key from fact_terms
              join unnest(cast(:terms as text[]), cast(:weights as float8[])) asked (wanted, weight) on term = wanted
              where term = any(cast(:terms as text[])) and {SEEN} group by key order by sum(weight) desc, key limit :limit"""
    return tx.values(sql, terms=list(weights), weights=list(weights.values()), audiences=audiences, limit=limit)


def entries(tx: Tx, keys: Iterable[int]) -> list[Entry]:
    return tx.all(Entry, "select * from fact_index where key = any(cast(:keys as bigint[]))", keys=list(keys))


def has_pgvector(tx: Tx) -> bool:
    sql = r"""select cast(regexp_match(extversion, '(\d+)\.(\d+)') as int[]) >= '{0,8}' and to_regtype('halfvec') is not null
              from pg_extension where extname = 'vector'"""
    return bool(tx.value(sql))


def can_install_pgvector(tx: Tx) -> bool:
    """Whether the server offers the extension, and the role in the URL may create it."""
    sql = """select exists (select from pg_available_extensions where name = 'vector' and installed_version is null)
                    and (select rolsuper from pg_roles where rolname = session_user)"""
    return bool(tx.value(sql))


def install_pgvector(database: Database) -> None:
    """Creates the extension, if the server offers it and the role in the URL may."""
    with suppress(exc.DBAPIError), database.unscoped() as tx:
        if tx.value("select installed_version is null from pg_available_extensions where name = 'vector'"):
            tx.run("set local role none")
            tx.run("create extension if not exists vector")


def enable_vectors(database: Database) -> bool:
    """Creates the extension and the table where they are missing. False if the extension is not available."""
    install_pgvector(database)
    with database.unscoped() as tx:
        if installed := has_pgvector(tx):
            _ensure_table(tx)
    return installed


def _ensure_table(tx: Tx) -> None:
    tx.lock(VECTORS_TABLE)
    sql = "select column_name from information_schema.columns where table_schema = current_schema() and table_name = :name"
    columns = tx.values(sql, name=VECTORS_TABLE)
    if "signs" in columns:  # A table from schema 0016. The indexes on that column are dropped with it.
        tx.run("alter table fact_vectors drop column signs")
    elif not columns:
        tx.run(
            """create table fact_vectors (
                   workspace text not null, key bigint not null, space text not null, audience text not null,
                   embedding halfvec not null, primary key (workspace, key),
                   foreign key (workspace, key) references fact_index on delete cascade)
               with (toast_tuple_target = 8160)"""
        )
        tx.run("alter table fact_vectors alter embedding set storage main")  # A search reads every row's vector.
        tx.run("call spola_enclose('fact_vectors')")


def has_vectors(tx: Tx, model: str) -> bool:
    return tx.exists("select from fact_vectors where space = :space", space=_space(model))


def put_vectors(tx: Tx, model: str, vectors: Mapping[int, Sequence[float]]) -> None:
    """The first vectors of a new model discard all older ones. A fact that was removed meanwhile is skipped."""
    tx.lock(VECTORS_TABLE)
    if not has_vectors(tx, model):
        tx.run("update fact_index set embedded = false where embedded")
        tx.run("delete from fact_vectors")
    sql = """with marked as (
                 update fact_index set embedded = true where key = any(cast(:keys as bigint[])) and not embedded
                 returning key, audience)
             insert into fact_vectors (key, space, audience, embedding)
             select key, :space, audience, cast(vector as halfvec)
             from marked join unnest(cast(:keys as bigint[]), cast(:vectors as text[])) given (key, vector) using (key)"""
    tx.run(sql, keys=list(vectors), vectors=list(map(_literal, vectors.values())), space=_space(model))


def cosines(
    tx: Tx, model: str, vector: Sequence[float], audiences: Sequence[str] | None, keys: Collection[int], nearest: int
) -> dict[int, float]:
    """The cosine with `vector` of the facts in `keys`, and of the `nearest` others."""
    rows = tx.run(
        f"""select key, embedding <#> (select cast(:vector as halfvec)) as distance from fact_vectors
            where space = :space and {SEEN} and (:nearest > 0 or key = any(cast(:keys as bigint[])))
            order by key = any(cast(:keys as bigint[])) desc, distance limit :limit""",
        vector=_literal(vector), space=_space(model), audiences=audiences, keys=list(keys), nearest=nearest,
        limit=len(keys) + nearest,
    )  # fmt: skip
    return {key: -distance for key, distance in rows}


def _space(model: str) -> str:
    return hashlib.sha256(model.encode()).hexdigest()[:16]


def _literal(vector: Sequence[float]) -> str:
    return f"[{','.join(f'{value:.5f}' for value in vector)}]"
