"""The facts' vectors, in pgvector. The table is made on first use, so Spola also runs on a server without the extension.

A workspace holds the vectors of one model at a time. The column `space` identifies that model.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from sqlalchemy import exc

from ports.audience import SEEN
from store.database import Database, Tx

TABLE = "fact_vectors"
MISSING = (
    "PostgreSQL lacks pgvector 0.8 or later; install it, and as a superuser run `create extension vector` in Spola's "
    "database"
)


def is_installed(tx: Tx) -> bool:
    sql = r"""select cast(regexp_match(extversion, '(\d+)\.(\d+)') as int[]) >= '{0,8}' and to_regtype('halfvec') is not null
              from pg_extension where extname = 'vector'"""
    return bool(tx.value(sql))


def can_install(tx: Tx) -> bool:
    """Whether the server offers the extension, and the role in the URL may create it."""
    sql = """select exists (select from pg_available_extensions where name = 'vector' and installed_version is null)
                    and (select rolsuper from pg_roles where rolname = session_user)"""
    return bool(tx.value(sql))


def install(database: Database) -> None:
    """Creates the extension, if the server offers it and the role in the URL may."""
    with suppress(exc.DBAPIError), database.unscoped() as tx:
        if tx.value("select installed_version is null from pg_available_extensions where name = 'vector'"):
            tx.run("set local role none")
            tx.run("create extension if not exists vector")


def enable(database: Database) -> bool:
    """Creates the extension and the table where they are missing. False if the extension is not available."""
    install(database)
    with database.unscoped() as tx:
        if installed := is_installed(tx):
            _ensure_table(tx)
    return installed


def _ensure_table(tx: Tx) -> None:
    tx.lock(TABLE)
    sql = "select column_name from information_schema.columns where table_schema = current_schema() and table_name = :name"
    columns = tx.values(sql, name=TABLE)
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


def exist(tx: Tx, model: str) -> bool:
    return tx.exists("select from fact_vectors where space = :space", space=_space(model))


def put(tx: Tx, model: str, vectors: Mapping[int, Sequence[float]]) -> None:
    """The first vectors of a new model discard all older ones. A fact that was removed meanwhile is skipped."""
    tx.lock(TABLE)
    if not exist(tx, model):
        tx.run("update fact_index set embedded = false where embedded")
        tx.run("delete from fact_vectors")
    tx.run(
        """with marked as (
               update fact_index set embedded = true where key = any(cast(:keys as bigint[])) and not embedded
               returning key, audience)
           insert into fact_vectors (key, space, audience, embedding)
           select key, :space, audience, cast(vector as halfvec)
           from marked join unnest(cast(:keys as bigint[]), cast(:vectors as text[])) given (key, vector) using (key)""",
        keys=list(vectors), vectors=list(map(_literal, vectors.values())), space=_space(model),
    )  # fmt: skip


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
