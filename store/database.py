"""Connections and transactions. A transaction belongs to one workspace, and PostgreSQL holds it to that."""

import json
import re
from collections import namedtuple
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, is_dataclass
from functools import cache, lru_cache, partial
from typing import Any, Literal, TypeVar, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq.abc import PGresult
from pydantic import TypeAdapter
from sqlalchemy import Connection, Engine, PoolProxiedConnection, create_engine, exc

from config import crash_points
from config.errors import SpolaError
from config.redact import Redactor, map_strings
from store import connections
from store.pipeline import Pipeline

T = TypeVar("T")
Work = Literal["policy", "triage", "router", "worker", "outbox", "chore", "sweep"]

WAKE_CHANNEL = "spola"
# To the planner, all indexes of a small table look alike, since each starts with the workspace. A plan made then reads
# the whole table for one row, and in a burst it would be kept long after the table has grown.
_REPLAN_EVERY = 200  # Transactions on one connection.
# A server that vanishes sends no reset, and TCP alone would wait a quarter of an hour. The URL may set other values.
_PATIENCE = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
_PARAMETER = re.compile(r"(?<![:\w]):([A-Za-z_]\w*)")
_REFUSED = "SP001"  # What spola_refuse() raises.


class StoreDown(SpolaError):
    """PostgreSQL cannot be reached, or gave up the transaction. Trying again later may work."""


def clean(value: str) -> str:
    """PostgreSQL's text holds neither NUL nor half of a surrogate pair."""
    value = value.replace("\0", "\ufffd")
    return value if value.isascii() else value.encode("utf-8", "replace").decode()


@lru_cache(maxsize=2000)
def _numbered(sql: str) -> tuple[str, tuple[str, ...]]:
    """The statement as PostgreSQL reads it, and the names of its parameters in order."""
    names = tuple(dict.fromkeys(_PARAMETER.findall(sql)))
    return _PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", sql), names


@cache
def shape(kind: type[T]) -> TypeAdapter[T]:
    return TypeAdapter(kind)


def _parameter(value: object) -> object:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, tuple):
        return list(value)
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        text = json.dumps(value)
        # Both kinds of character that PostgreSQL refuses are written as such an escape.
        return json.dumps(map_strings(value, clean)) if "\\u0000" in text or "\\ud" in text else text
    return value


@lru_cache(maxsize=500)
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names, rename=True)


@dataclass(frozen=True)
class Rows:
    """Each is a tuple whose columns can also be read by name."""

    names: tuple[str, ...]
    plain: list[tuple[Any, ...]]
    rowcount: int

    def __iter__(self) -> Iterator[Any]:
        return map(_row_type(self.names)._make, self.plain)

    def all(self) -> list[Any]:
        return list(self)

    def one(self) -> Any:
        (row,) = self
        return row

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.plain]


class Tx:
    """One transaction. Parameters that are dicts or dataclasses go in as JSON."""

    def __init__(self, engine: Engine, pooled: PoolProxiedConnection, workspace: str, redact: Redactor) -> None:
        self.redact = redact
        self.wakes: dict[str, None] = {}
        self.name = ""  # Set it to put a crash point on each side of the commit.
        self._engine, self._pooled = engine, pooled
        self._pipeline: Pipeline = pooled.info["pipeline"]
        self._refusals: list[Exception] = []
        self._pipeline.add("begin")
        self.enter(workspace)

    def enter(self, workspace: str) -> None:
        self.workspace = workspace
        self.send("select set_config('spola.workspace', :name, true)", name=workspace)

    def plan(self, how: Literal["once", "for each value"]) -> None:
        """PostgreSQL plans a statement anew the first five times, which costs more than a look-up by key does.

        `once` spares that, for the rest of this transaction. A search needs its values, and sets it back. A limit
        belongs in the statement's text, or the one plan expects to read a tenth of the table.
        """
        self.send(f"set local plan_cache_mode = {'force_generic_plan' if how == 'once' else 'auto'}")

    def send(self, sql: str, /, **parameters: object) -> None:
        """For a write whose result is not needed. It runs, or fails, with the next statement or the commit."""
        numbered, names = _numbered(sql)
        self._pipeline.add(numbered, [_parameter(parameters[name]) for name in names])

    def require(self, refusal: Exception, sql: str, /, **parameters: object) -> None:
        """As `send`, for a statement that must return a row. Else nothing after it runs, and `refusal` is raised."""
        self.send(
            f"with found as ({sql}) select spola_refuse('{len(self._refusals)}') where not exists (select from found)",
            **parameters,
        )
        self._refusals.append(refusal)

    def run(self, sql: str, /, **parameters: object) -> Rows:
        self.send(sql, **parameters)
        result = self._flush()
        assert result is not None
        names = tuple((result.fname(index) or b"").decode() for index in range(result.nfields))
        return Rows(names, self._pipeline.rows(result), result.command_tuples or 0)

    def _flush(self) -> PGresult | None:
        try:
            return self._pipeline.flush()
        except psycopg.Error as error:
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                self._pipeline.driver.close()  # After a failover, a new connection may reach the new primary.
                raise psycopg.OperationalError(str(error)) from error
            if error.sqlstate == _REFUSED:
                raise self._refusals[int(error.diag.message_detail or 0)] from None
            raise exc.DBAPIError.instance(None, None, error, psycopg.Error) from error

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If its block raises, what the block wrote is undone, and the transaction goes on."""
        self.run("savepoint inner_work")
        try:
            yield
            self.run("release savepoint inner_work")
        except Exception:
            self._pipeline.forget()
            self.run("rollback to savepoint inner_work")
            self.send("release savepoint inner_work")
            raise

    def take_turn(self, name: str) -> None:
        """Waits until no other transaction of this workspace has taken that name, and keeps it until the commit."""
        self.run("select pg_advisory_xact_lock(hashtextextended(:name, 0))", name=f"{self.workspace} {name}")

    @property
    def driver(self) -> psycopg.Connection[Any]:
        """For COPY, scripts and changes of the schema."""
        self._flush()
        self._pipeline.distrust()
        return self._pipeline.driver

    def for_alembic(self) -> Connection:
        _ = self.driver
        connection = Connection(self._engine, self._pooled)
        connection.begin()
        return connection

    def commit(self) -> None:
        for wake in self.wakes:
            self.send(f"select pg_notify('{WAKE_CHANNEL}', :wake)", wake=wake)
        self.send("commit")
        self._flush()

    def value(self, sql: str, /, **parameters: object) -> Any:
        return next(iter(self.values(sql, **parameters)), None)

    def values(self, sql: str, /, **parameters: object) -> list[Any]:
        return [row[0] for row in self.run(sql, **parameters).plain]

    def all(self, kind: type[T], sql: str, /, **parameters: object) -> list[T]:
        adapter: TypeAdapter[T] = shape(kind)  # type: ignore[arg-type]
        return [adapter.validate_python(row) for row in self.run(sql, **parameters).dicts()]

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
        self._keeps_sessions = False
        self._engine = create_engine(
            "postgresql+psycopg://", creator=self.connect, pool_size=pool, max_overflow=24, pool_use_lifo=True,
            hide_parameters=True, pool_reset_on_return=None,
        )  # fmt: skip

    def connect(self) -> psycopg.Connection[Any]:
        """A connection outside the pool, as a role that cannot bypass row-level security."""
        try:
            address = make_conninfo("", **(_PATIENCE | conninfo_to_dict(self._url)))
        except psycopg.ProgrammingError as error:
            raise StoreDown(f"store.database_url cannot be read: {self.redact(str(error)).strip()}") from None
        connect = partial(psycopg.connect, address, prepare_threshold=None, application_name="spola", autocommit=True)
        connection = connect()
        try:
            # This comes first, since behind a pooler our settings would stay on connections that others use.
            if not self._keeps_sessions:
                connections.require_own_session(connection, connect)
                self._keeps_sessions = True
            connections.prepare(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, connections.Unfit):
                raise StoreDown(f"PostgreSQL cannot be used: {error}") from None
            raise
        connection.autocommit = False
        return connection

    @contextmanager
    def tx(self, workspace: str) -> Iterator[Tx]:
        try:
            pooled = self._take()
            try:
                tx = Tx(self._engine, pooled, workspace, self.redact)
                pooled.info["uses"] = uses = pooled.info.get("uses", 0) + 1
                if uses % _REPLAN_EVERY == 0:
                    tx.send("discard plans")
                yield tx
                with crash_points.around(f"commit of {tx.name}") if tx.name else nullcontext():
                    tx.commit()
            finally:
                _give_back(pooled)
        except (exc.OperationalError, psycopg.OperationalError) as error:
            cause = error.orig if isinstance(error, exc.OperationalError) else error
            raise StoreDown(f"PostgreSQL is not available: {self.redact(str(cause)).strip()}") from error

    @contextmanager
    def routine(self, workspace: str) -> Iterator[Tx]:
        """A transaction on the way of every request, which finds its rows by their keys."""
        with self.tx(workspace) as tx:
            tx.plan("once")
            yield tx

    @contextmanager
    def unscoped(self) -> Iterator[Tx]:
        """For the catalogue and the daemon's own tables. It sees no workspace's rows."""
        with self.tx("") as tx:
            yield tx

    def _take(self) -> PoolProxiedConnection:
        """Passes over the connections that died with a restart of the server."""
        while True:
            pooled = self._engine.raw_connection()
            if "pipeline" not in pooled.info:
                driver = cast(psycopg.Connection[Any], pooled.driver_connection)
                driver.autocommit = True  # The pipeline begins its own transactions.
                pooled.info["pipeline"] = Pipeline(driver)
                return pooled
            if not pooled.info["pipeline"].is_dead:
                pooled.info["pipeline"].restart()
                return pooled
            pooled.invalidate()

    def close(self) -> None:
        self._engine.dispose()


def _give_back(pooled: PoolProxiedConnection) -> None:
    """What has not committed is rolled back."""
    if not pooled.is_valid:
        return
    try:
        cast(psycopg.Connection[Any], pooled.driver_connection).rollback()
    except psycopg.Error:
        pooled.invalidate()
    else:
        pooled.close()
