"""Connections and transactions. A transaction belongs to one workspace, and PostgreSQL holds it to that."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, is_dataclass
from functools import cache
from typing import Any, Literal, TypeVar, cast

import psycopg
from psycopg import generators
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import error_from_result
from psycopg.pq import Escaping, ExecStatus
from pydantic import TypeAdapter
from sqlalchemy import Connection, CursorResult, TextClause, create_engine, exc, text

from config import crash_points
from config.errors import SpolaError
from config.redact import Redactor, map_strings

T = TypeVar("T")
Work = Literal["policy", "triage", "router", "worker", "outbox", "chore", "sweep"]

WAKE_CHANNEL = "spola"
_CONFINED_ROLE = "spola_app"
# To the planner, all indexes of a small table look alike, since each starts with the workspace. A plan made then reads
# the whole table for one row, and in a burst it would be kept long after the table has grown.
_REPLAN_EVERY = 200  # Transactions on one connection.
# A server that vanishes sends no reset, and TCP alone would wait a quarter of an hour. The URL may set other values.
_PATIENCE = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}


class StoreDown(SpolaError):
    """PostgreSQL cannot be reached, or gave up the transaction. Trying again later may work."""


def clean(value: str) -> str:
    """PostgreSQL's text holds neither NUL nor half of a surrogate pair."""
    value = value.replace("\0", "\ufffd")
    return value if value.isascii() else value.encode("utf-8", "replace").decode()


@cache
def _statement(sql: str) -> TextClause:
    return text(sql)


@cache
def _shape(kind: type[T]) -> TypeAdapter[T]:
    return TypeAdapter(kind)


def _parameter(value: object) -> object:
    if isinstance(value, str):
        return clean(value)
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        text = json.dumps(value)
        # Both kinds of character that PostgreSQL refuses are written as such an escape.
        return json.dumps(map_strings(value, clean)) if "\\u0000" in text or "\\ud" in text else text
    return value


class Tx:
    """One transaction. Parameters that are dicts or dataclasses go in as JSON."""

    def __init__(self, connection: Connection, workspace: str, redact: Redactor) -> None:
        self.connection = connection
        self.workspace = workspace
        self.redact = redact
        self.wakes: dict[str, None] = {}
        self.name = ""  # Set it to put a crash point on each side of the commit.

    def run(self, sql: str, /, **parameters: object) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(_statement(sql), {name: _parameter(v) for name, v in parameters.items()})

    def value(self, sql: str, /, **parameters: object) -> Any:
        return self.run(sql, **parameters).scalar()

    def values(self, sql: str, /, **parameters: object) -> list[Any]:
        return list(self.run(sql, **parameters).scalars())

    def all(self, kind: type[T], sql: str, /, **parameters: object) -> list[T]:
        shape: TypeAdapter[T] = _shape(kind)  # type: ignore[arg-type]
        result = self.run(sql, **parameters)
        names = tuple(result.keys())
        return [shape.validate_python(dict(zip(names, row, strict=True))) for row in result.all()]

    def first(self, kind: type[T], sql: str, /, **parameters: object) -> T | None:
        return next(iter(self.all(kind, sql, **parameters)), None)

    def one(self, kind: type[T], sql: str, /, **parameters: object) -> T:
        (row,) = self.all(kind, sql, **parameters)
        return row

    def wake(self, work: Work, key: str) -> None:
        """Announces work when this commits. A lost announcement only delays it until the next sweep."""
        self.wakes[f"{work} {self.workspace} {key}"] = None


class Database:
    """Opens no connection until it is used, so it can be made before a fork."""

    def __init__(self, url: str, redact: Redactor, pool: int = 8) -> None:
        self._url = url.replace("postgresql+psycopg://", "postgresql://", 1)
        self.redact = redact
        self._engine = create_engine(
            "postgresql+psycopg://", creator=self.connect, pool_size=pool, max_overflow=24, pool_use_lifo=True,
            hide_parameters=True,
        )  # fmt: skip

    def connect(self) -> psycopg.Connection[Any]:
        """A connection outside the pool, as a role that cannot bypass row-level security."""
        address = make_conninfo("", **(_PATIENCE | conninfo_to_dict(self._url)))
        connection = psycopg.connect(address, prepare_threshold=1, application_name="spola", autocommit=True)
        # A frozen process must not keep a session's row locked beyond its lease.
        connection.execute("set idle_in_transaction_session_timeout = '10s'; set timezone = 'UTC'; set jit = off")
        if connection.execute("select from pg_roles where rolname = user and (rolsuper or rolbypassrls)").rowcount:
            _confine(connection)
        connection.autocommit = False
        return connection

    @contextmanager
    def tx(self, workspace: str) -> Iterator[Tx]:
        with self._begin(workspace) as connection:
            yield (tx := Tx(connection, workspace, self.redact))
            with crash_points.around(f"commit of {tx.name}") if tx.name else nullcontext():
                if tx.wakes:
                    _send(connection, f"notify {WAKE_CHANNEL}, {{}};" * len(tx.wakes) + "commit", *tx.wakes)
                connection.commit()

    @contextmanager
    def unscoped(self) -> Iterator[Tx]:
        """For the catalogue and the daemon's own tables. It sees no workspace's rows."""
        with self.tx("") as tx:
            yield tx

    @contextmanager
    def _begin(self, workspace: str) -> Iterator[Connection]:
        try:
            with self._enter(workspace) as connection:
                yield connection
        except exc.DBAPIError as error:
            if not (isinstance(error, exc.OperationalError) or error.connection_invalidated):
                raise
            raise StoreDown(f"PostgreSQL is not available: {self.redact(str(error.orig)).strip()}") from error

    def _enter(self, workspace: str, again: bool = True) -> Connection:
        """The first statement also finds a pooled connection that died with a restart of the server."""
        connection = self._engine.connect()
        try:
            connection.begin()
            uses = connection.info["uses"] = connection.info.get("uses", 0) + 1
            replan = "" if uses % _REPLAN_EVERY else "; discard plans"
            _send(connection, "begin; set local spola.workspace = {}" + replan, workspace)
        except exc.DBAPIError:
            connection.close()
            if again:
                self._engine.dispose()  # Its other idle connections died too.
                return self._enter(workspace, again=False)
            raise
        return connection

    def close(self) -> None:
        self._engine.dispose()


def _send(connection: Connection, script: str, *literals: str) -> None:
    """Several statements in one round trip, with no BEGIN of the driver's before them. Most transactions are so short
    that their round trips are most of their cost."""
    driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
    try:
        quoted = (Escaping(driver.pgconn).escape_literal(clean(text).encode()).decode() for text in literals)
        driver.pgconn.send_query(script.format(*quoted).encode())
        last = driver.wait(generators.execute(driver.pgconn))[-1]
        if last.status != ExecStatus.COMMAND_OK:
            raise error_from_result(last)
    except BaseException as error:
        lost = driver.closed
        connection.invalidate()  # Nobody knows what state it is in.
        if isinstance(error, psycopg.Error):
            raise exc.DBAPIError.instance(None, None, error, psycopg.Error, connection_invalidated=lost) from error
        raise


def _confine(connection: psycopg.Connection[Any]) -> None:
    """The URL names a superuser, whom no policy binds. Become a plain role, made on first use."""
    connection.execute(
        f"""do $$ begin
                perform pg_advisory_xact_lock(hashtext('{_CONFINED_ROLE}'));
                if to_regrole('{_CONFINED_ROLE}') is null then
                    begin
                        create role {_CONFINED_ROLE};
                    exception when duplicate_object or unique_violation then null;
                    end;
                end if;
                if not has_schema_privilege('{_CONFINED_ROLE}', current_schema(), 'create') then
                    execute format('grant usage, create on schema %I to {_CONFINED_ROLE}', current_schema());
                end if;
            end $$;
            set role {_CONFINED_ROLE}"""
    )
