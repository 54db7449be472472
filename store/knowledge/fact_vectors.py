"""The facts' vectors, in pgvector. The table is made on first use, so a server without the extension runs all the same.

A space is one workspace's vectors of one model. A workspace has one space at a time, with an index of its own, so that
no search wades through another workspace's vectors or compares those of two models.

Among many facts a shortlist is made by the signs of the vectors' numbers, which take a sixteenth of the room, and only
the shortlist is compared in full.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import exc

from config.errors import SpolaError
from store.database import Database, Tx
from store.knowledge.fact_index import VISIBLE

TABLE = "fact_vectors"
MISSING = (
    "PostgreSQL lacks pgvector 0.8 or later; install it, and as a superuser run `create extension vector` in Spola's "
    "database"
)
_MOST_DIMENSIONS = 4000
_FEW_FACTS = 2000  # So few are all compared in full.
_SCANNED = 20_000  # Up to so many, all signs are read: HNSW would wade through other audiences to find a small one.
_SHORTLIST = 200


@dataclass(frozen=True)
class Space:
    name: str
    dimensions: int

    @property
    def signs(self) -> str:
        return f"cast(signs as bit({self.dimensions}))"


def space_of(tx: Tx, model: str, dimensions: int) -> Space:
    return Space(f"{_prefix(tx)}{hashlib.sha256(model.encode()).hexdigest()[:16]}", dimensions)


def _prefix(tx: Tx) -> str:
    return f"space_{hashlib.sha256(tx.workspace.encode()).hexdigest()[:16]}_"


def supported(tx: Tx) -> bool:
    return bool(
        tx.value(
            """select cast(regexp_match(extversion, '(\\d+)\\.(\\d+)') as int[]) >= '{0,8}' and to_regtype('halfvec') is not null
               from pg_extension where extname = 'vector'"""
        )
    )


def enable(database: Database) -> bool:
    """Creates the extension if the server has it and the URL's own role may."""
    with suppress(exc.DBAPIError), database.unscoped() as tx:
        if tx.value("select installed_version is null from pg_available_extensions where name = 'vector'"):
            tx.run("set local role none")
            tx.run("create extension if not exists vector")
    with database.unscoped() as tx:
        return supported(tx)


def is_open(tx: Tx, space: Space) -> bool:
    return space.name in _spaces(tx, space.name)


def _spaces(tx: Tx, prefix: str) -> list[str]:
    # Not to_regclass, whose cache can miss what was made while this transaction waited for a lock.
    sql = """select cast(relname as text) from pg_class where relname between cast(:low as name) and cast(:high as name)
               and relnamespace = cast(current_schema() as regnamespace)"""
    return tx.values(sql, low=prefix, high=f"{prefix}z")


def waiting(tx: Tx, limit: int) -> dict[int, str]:
    """Texts by their key."""
    return _texts(tx, "not embedded", limit)


def any_fact(tx: Tx) -> dict[int, str]:
    return _texts(tx, "true", 1)


def _texts(tx: Tx, condition: str, limit: int) -> dict[int, str]:
    sql = f"select key, (select text from facts where id = fact_id) from fact_index where {condition} order by key limit {limit}"
    return {row[0]: row[1] for row in tx.run(sql)}


def put(tx: Tx, space: Space, vectors: Mapping[int, Sequence[float]]) -> None:
    """Vectors of another model than before put an end to the old ones. A fact that has gone meanwhile is left out."""
    tx.run("select pg_advisory_xact_lock(hashtext(:name))", name=_prefix(tx))
    if not is_open(tx, space):
        _open(tx, space)
    tx.run(
        """with marked as (
               update fact_index set embedded = true where key = any(cast(:keys as bigint[])) and not embedded
               returning key, audience)
           insert into fact_vectors (key, space, audience, embedding, signs)
           select key, :space, audience, cast(vector as halfvec), binary_quantize(cast(vector as halfvec))
           from marked join unnest(cast(:keys as bigint[]), cast(:vectors as text[])) given (key, vector) using (key)""",
        keys=list(vectors), vectors=list(map(literal, vectors.values())), space=space.name,
    )  # fmt: skip


def _open(tx: Tx, space: Space) -> None:
    if space.dimensions > _MOST_DIMENSIONS:
        raise SpolaError(f"the embedding model gives {space.dimensions} dimensions; pgvector takes {_MOST_DIMENSIONS}")
    tx.run("select pg_advisory_xact_lock(hashtext(:name))", name=TABLE)
    if not _spaces(tx, TABLE):
        tx.run(
            """create table fact_vectors (
                   workspace text not null, key bigint not null, space text not null, audience text not null,
                   embedding halfvec not null, signs varbit not null, primary key (workspace, key),
                   foreign key (workspace, key) references fact_index on delete cascade)
               with (toast_tuple_target = 8160)"""
        )
        tx.run("alter table fact_vectors alter embedding set storage main")  # In its row, and so one read.
        tx.run("create index fact_vectors_signs on fact_vectors (workspace, space, audience, key) include (signs)")
        tx.run("call spola_enclose('fact_vectors')")
    tx.run("update fact_index set embedded = false where embedded")
    tx.run("delete from fact_vectors")
    older = _spaces(tx, _prefix(tx))
    build_index(tx, space)
    for name in older:  # Last, since it shuts out readers until the commit.
        tx.run(f"drop index {name}")


def build_index(tx: Tx, space: Space) -> None:
    tx.run(
        f"create index {space.name} on fact_vectors using hnsw (({space.signs}) bit_hamming_ops) where space = '{space.name}'"
    )


def shortlist(tx: Tx, space: Space, vector: Sequence[float], audiences: Sequence[str], among: float) -> list[int]:
    """The keys of the facts that may be the nearest. `among` is about how many facts these audiences have."""
    visible = f"select key from fact_vectors where space = '{space.name}' and {VISIBLE}"
    if among <= _FEW_FACTS:
        return tx.values(visible, audiences=list(audiences))
    distance = f"{space.signs} <~> cast(:signs as bit({space.dimensions}))"
    if among <= _SCANNED:
        distance = f"({distance}) + 0"  # Which HNSW cannot serve.
    else:
        tx.run(
            f"""select set_config('hnsw.iterative_scan', 'relaxed_order', true),
                       set_config('hnsw.ef_search', '{_SHORTLIST}', true), set_config('hnsw.scan_mem_multiplier', '4', true)"""
        )
    signs = "".join("01"[value > 0] for value in vector)
    return tx.values(f"{visible} order by {distance} limit {_SHORTLIST}", signs=signs, audiences=list(audiences))


def cosines(tx: Tx, space: Space, vector: Sequence[float], keys: Collection[int]) -> dict[int, float]:
    rows = tx.run(
        """select key, embedding <#> (select cast(:vector as halfvec))
           from unnest(cast(string_to_array(:keys, ' ') as bigint[])) wanted,
                lateral (select * from fact_vectors where key = wanted and space = :space limit 1) own""",
        vector=literal(vector), keys=" ".join(map(str, keys)), space=space.name,
    )  # fmt: skip
    return {key: -distance for key, distance in rows}


def literal(vector: Sequence[float]) -> str:
    return f"[{','.join(f'{value:.5f}' for value in vector)}]"
