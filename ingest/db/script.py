"""Sends several statements without waiting for their answers, so that together they cost one round trip.

This is libpq's pipeline mode, with a sync after each statement. psycopg's syncs only at the end, and PostgreSQL does
not count a client that stops before a sync as idle, so a frozen process would keep its locks.
"""

import hashlib
import select
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGconn, PGresult

from ingest.db import sql
from ingest.db.arrays import Array, ArrayDumper

_PREPARED = "SELECT name FROM pg_prepared_statements"
# Each connection's prepared statements, as its last script left them.
_prepared: WeakKeyDictionary[psycopg.Connection[Any], set[str]] = WeakKeyDictionary()
_dump_array = ArrayDumper(Array).dump


class PlansDropped(Exception):
    """psycopg drops all prepared statements after a rollback, and a script that did not ask has used one."""


class Answer:
    def __init__(self, script: "Script") -> None:
        self._script = script
        self.received: list[Any] | None = None

    @property
    def rows(self) -> list[Any]:
        """Sends the script so far, if this statement has not gone yet."""
        if self.received is None:
            self._script.send()
        assert self.received is not None
        return self.received


class Script:
    """Statements of one transaction, which run in order and each see those before. No scope applies to them.

    Their plans are kept on the connection. The first round trip asks which are still there, and plans its own
    statements afresh, unless the script `trusts_plans`.
    """

    def __init__(self, *opening: str, trusts_plans: bool = False) -> None:
        self._database = connections[DEFAULT_DB_ALIAS]
        self._database.close_if_health_check_failed()
        self._database.ensure_connection()
        self._connection = self._database.connection
        self._opening = opening
        self._unsent: list[tuple[str, list[Any], Answer]] = []
        if not trusts_plans:
            _prepared.pop(self._connection, None)

    def add(self, statement: str, params: Mapping[str, Any]) -> Answer:
        numbered, keys = sql.numbered(statement)
        self._unsent.append((numbered, [params[key] for key in keys], answer := Answer(self)))
        return answer

    def send(self, *closing: str) -> None:
        if not (self._unsent or closing):
            return
        # It is put back only if all goes well.
        prepared = _prepared.pop(self._connection, None)
        listed = self.add(_PREPARED, {}) if prepared is None else None
        unsent, self._unsent = self._unsent, []
        with self._database.wrap_database_errors:
            try:
                results = self._run([(statement, values) for statement, values, _ in unsent], closing, prepared)
            except BaseException:
                # Nothing else can use a connection that is in the middle of a pipeline.
                self._connection.close()
                raise
            _check(results)
        loader = Transformer(self._connection)
        for (*_, answer), batch in zip(unsent, results, strict=False):
            loader.set_pgresult(batch[-1])
            answer.received = loader.load_rows(0, batch[-1].ntuples, tuple)
        _prepared[self._connection] = {name for (name,) in listed.rows} if listed else prepared or set()

    def _run(
        self, statements: list[tuple[str, list[Any]]], closing: tuple[str, ...], prepared: set[str] | None
    ) -> list[list[PGresult]]:
        """For each statement, the results up to its sync. Its own is the last."""
        pgconn, opening, self._opening = self._connection.pgconn, self._opening, ()
        pgconn.enter_pipeline_mode()
        for statement in opening:
            pgconn.send_query_params(statement.encode(), None)
        for statement, values in statements:
            _send(pgconn, statement, values, prepared)
            pgconn.pipeline_sync()
        for statement in closing:
            pgconn.send_query_params(statement.encode(), None)
            pgconn.pipeline_sync()
        results = [list(_results_until_sync(pgconn)) for _ in (*statements, *closing)]
        pgconn.exit_pipeline_mode()
        return results


def _send(pgconn: PGconn, statement: str, values: list[Any], prepared: set[str] | None) -> None:
    """PostgreSQL infers each parameter's type from the statement."""
    formats = [pq.Format.BINARY if isinstance(value, Array) else pq.Format.TEXT for value in values]
    dumped = [
        _dump_array(one) if isinstance(one, Array) else None if one is None else str(one).encode() for one in values
    ]
    if prepared is None:
        return pgconn.send_query_params(statement.encode(), dumped, None, formats, pq.Format.BINARY)
    if (name := _name(statement)) not in prepared:
        pgconn.send_prepare(name.encode(), statement.encode())
        prepared.add(name)
    return pgconn.send_query_prepared(name.encode(), dumped, formats, pq.Format.BINARY)


def _results_until_sync(pgconn: PGconn) -> Iterator[PGresult]:
    while True:
        # Waiting inside libpq would stop this process's other threads.
        while pgconn.is_busy():
            waiting = select.poll()
            waiting.register(pgconn.socket, select.POLLIN | (select.POLLOUT if pgconn.flush() else 0))
            if pgconn.is_busy():
                waiting.poll()
                pgconn.consume_input()
        result = pgconn.get_result()
        if pgconn.status == pq.ConnStatus.BAD:
            raise psycopg.OperationalError(pgconn.get_error_message())
        if result is not None:
            if result.status == pq.ExecStatus.PIPELINE_SYNC:
                return
            yield result


def _check(results: list[list[PGresult]]) -> None:
    """Raises the first error. The others only follow from it."""
    for result in (one for batch in results for one in batch if one.status == pq.ExecStatus.FATAL_ERROR):
        error: type[psycopg.Error] = psycopg.OperationalError
        with suppress(KeyError):
            error = psycopg.errors.lookup((result.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode())
        if error is psycopg.errors.InvalidSqlStatementName:
            raise PlansDropped
        raise error(result.get_error_message())


@lru_cache(100)
def _name(statement: str) -> str:
    return f"inorder_{hashlib.blake2b(statement.encode(), digest_size=8).hexdigest()}"


@contextmanager
def scripted(trusts_plans: bool = False) -> Iterator[Script]:
    """As `sql.brief`, but BEGIN goes with the first statements and COMMIT with the last.

    Django does not know of this transaction, so use only the script inside it.
    """
    database = connections[DEFAULT_DB_ALIAS]
    if database.in_atomic_block:
        with transaction.atomic():
            yield (script := Script())
            script.send()
        return
    script = Script(*sql.BEGIN_WITH_KEPT_PLANS.split(";"), trusts_plans=trusts_plans)
    try:
        yield script
        script.send("COMMIT")
    except BaseException:
        with suppress(psycopg.Error):  # a lost connection has rolled back already
            database.connection.rollback()
        raise
