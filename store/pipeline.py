"""Statements on their way to PostgreSQL. Most transactions are so short that their round trips are most of their
cost, so statements wait here until an answer is needed, and then travel together in libpq's pipeline mode."""

import itertools
import select
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import FeatureNotSupported, InvalidSqlStatementName, error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

_MOST_PREPARED = 200
_FORGET_ALL = "deallocate all"
_Shape = tuple[str, tuple[int, ...]]  # A statement's text, and its parameters' types.


class Pipeline:
    """Lives as long as its connection, and prepares each statement on it once."""

    def __init__(self, driver: psycopg.Connection[Any]) -> None:
        self.driver = driver
        self._types = Transformer(driver)
        self._waiting: list[tuple[_Shape, Sequence[Any], Sequence[int] | None]] = []
        self._prepared: dict[_Shape, bytes] = {}
        self._names = itertools.count()
        self._is_stale, self._count = False, 0  # How many statements the server holds, at most.
        self._socket = select.poll()

    @property
    def is_dead(self) -> bool:
        """A server says nothing to an idle connection but farewell."""
        return self.driver.closed or self._poll(select.POLLIN, 0)

    def restart(self) -> None:
        """Before a transaction."""
        self.forget()
        if self._is_stale or self._count > _MOST_PREPARED:
            self._prepared.clear()
            self._is_stale, self._count = False, 0
            self.add(_FORGET_ALL)

    def forget(self) -> None:
        self._waiting.clear()

    def distrust(self) -> None:
        """The tables may have changed under what was prepared."""
        self._is_stale = True
        self._prepared.clear()

    def add(self, sql: str, values: Sequence[object] = ()) -> None:
        """`sql` names its parameters $1, $2 and so on."""
        dumped = self._types.dump_sequence(values, [PyFormat.AUTO] * len(values))
        self._waiting.append(((sql, self._types.types or ()), dumped, self._types.formats))

    def flush(self) -> PGresult | None:
        """Sends what waits, and returns the last statement's result. After a failure the rest is not run."""
        if not self._waiting:
            return None
        waiting, self._waiting = self._waiting, []
        link, known = self.driver.pgconn, len(self._prepared)
        try:
            link.enter_pipeline_mode()
            for shape, values, formats in waiting:
                if shape[0] == _FORGET_ALL:
                    link.send_query_params(_FORGET_ALL.encode(), None)
                    continue
                if (name := self._prepared.get(shape)) is None:
                    name = self._prepared[shape] = b"spola%d" % next(self._names)
                    self._count += 1
                    link.send_prepare(name, shape[0].encode(), shape[1])
                link.send_query_prepared(name, values, formats)
            link.pipeline_sync()
            results = self._receive()
            link.exit_pipeline_mode()
        except BaseException:
            self.driver.close()  # Nobody knows what state it is in.
            raise
        if failed := next((result for result in results if result.status == ExecStatus.FATAL_ERROR), None):
            for shape in list(self._prepared)[known:]:  # They may not have been reached.
                del self._prepared[shape]
            error = error_from_result(failed)
            if isinstance(error, FeatureNotSupported | InvalidSqlStatementName):
                self.distrust()
            raise error
        return results[-1]

    def rows(self, result: PGresult) -> list[tuple[Any, ...]]:
        if not result.ntuples:
            return []
        self._types.set_pgresult(result)
        rows = self._types.load_rows(0, result.ntuples, tuple)
        self._types.set_pgresult(None)
        return rows

    def _receive(self) -> list[PGresult]:
        link, results = self.driver.pgconn, list[PGresult]()
        try:
            while link.flush():
                self._poll(select.POLLIN | select.POLLOUT)
                link.consume_input()
            while True:
                while link.is_busy():
                    self._poll(select.POLLIN)
                    link.consume_input()
                if (result := link.get_result()) is None:  # It stands between two statements' results.
                    if self.driver.closed:
                        raise psycopg.OperationalError("the connection is lost")
                elif result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                else:
                    results.append(result)
        except psycopg.OperationalError as error:
            # A server that ends a connection says why first.
            said = (result for result in results if result.status == ExecStatus.FATAL_ERROR)
            raise psycopg.OperationalError(next((item.get_error_message() for item in said), str(error))) from error

    def _poll(self, events: int, milliseconds: int | None = None) -> bool:
        self._socket.register(self.driver.pgconn.socket, events)
        return bool(self._socket.poll(milliseconds))
