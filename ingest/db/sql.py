"""Plain SQL on Django's connection, for the few statements where locks or speed matter."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakSet

import psycopg
from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections, transaction

from ingest.db import keepalive, scoped
from ingest.db.arrays import Array as Array
from ingest.db.arrays import ArrayDumper
from ingest.values import scope

# Also on a host project's connections, which Inorder has not prepared.
_IMPATIENT = f"SET LOCAL {keepalive.IDLE_LIMIT}; SET LOCAL jit = off"
# A condition that always holds. It makes the transaction's commit wait for the disk, and keeps any stronger setting.
DURABLE = (
    "(SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)) <> ''"
)
# The queues' statistics are always behind, so the planner may take a long backlog for an empty table.
_BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off"
_BEGIN = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {DURABLE}; {_IMPATIENT}; {_BY_INDEX}"
BEGIN_WITH_KEPT_PLANS = f"{_BEGIN}; SET LOCAL plan_cache_mode = force_generic_plan"
# Up to this many rows, planning a statement costs more than running it.
_FEW = 100
_PLACEHOLDER = re.compile(r"%%|%\((\w+)\)[sb]")
_TRIES_AFTER_MOVES = 20
_Result = TypeVar("_Result")
# The connections that know how to send an `Array`.
_taught: WeakSet[psycopg.Connection[Any]] = WeakSet()
_keeps_plans: ContextVar[bool] = ContextVar("keeps_plans", default=False)


class Rows:
    """A table of values passed as one array per column, so that a statement's text is the same for any batch."""

    def __init__(self, name: str, columns: str) -> None:
        self.name = name
        self._columns = [column.split() for column in columns.split(",")]
        self.columns = ", ".join(column for column, _ in self._columns)

    def __str__(self) -> str:
        arrays = ", ".join(f"%({self.name}_{column})b::{type}[]" for column, type in self._columns)
        return f"unnest({arrays}) AS {self.name}({self.columns})"

    def __call__(self, rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
        columns = zip(*rows, strict=True) if rows else [()] * len(self._columns)
        return {
            f"{self.name}_{name}": Array(type, values)
            for (name, type), values in zip(self._columns, columns, strict=True)
        }

    def by_stream(self, rows: Mapping[str, Iterable[Sequence[Any]]]) -> dict[str, Any]:
        """For a table whose first column is the stream. The statement also gets the parameter `streams`."""
        whole = [(stream, *row) for stream, own in rows.items() for row in own]
        return self(whole) | {"streams": Array("text", list(rows))}


@contextmanager
def brief(rows: int = 1) -> Iterator[None]:
    """A transaction on about this many rows, that waits for nothing but the database."""
    if connection.in_atomic_block:
        # The caller's own transaction is not ours to tune.
        with transaction.atomic():
            yield
        return
    token = _keeps_plans.set(rows <= _FEW)
    try:
        with transaction.atomic():
            _begin(BEGIN_WITH_KEPT_PLANS if rows <= _FEW else _BEGIN)
            yield
    finally:
        _keeps_plans.reset(token)


def _begin(statements: str) -> None:
    """Through libpq, since psycopg would first spend a round trip on a BEGIN of its own."""
    database = connections[DEFAULT_DB_ALIAS]
    with database.wrap_database_errors:
        result = database.connection.pgconn.exec_(statements.encode())
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.OperationalError(result.get_error_message())


def in_one_snapshot(work: Callable[..., None]) -> Callable[..., None]:
    """As `atomic`, but all reads see one moment. It starts again if it would write a row that has changed since."""

    def attempt(*arguments: object) -> None:
        is_outermost = not connection.in_atomic_block
        while True:
            try:
                with transaction.atomic():
                    if is_outermost:
                        run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                    return work(*arguments)
            except OperationalError as error:
                if not (is_outermost and isinstance(error.__cause__, psycopg.errors.SerializationFailure)):
                    raise

    return attempt


def following_moved_rows(locking: Callable[[], _Result]) -> _Result:
    """Run a statement that locks events. PostgreSQL fails it if one moves to another partition first, so try again."""
    for _ in range(_TRIES_AFTER_MOVES):
        try:
            with transaction.atomic():
                return locking()
        except OperationalError as error:
            if not isinstance(error.__cause__, psycopg.errors.SerializationFailure):
                raise
    return locking()


def run(statement: str, params: Mapping[str, Any] | None = None, keep_plan: bool = False) -> list[Any]:
    """Execute with binary parameters and results, which Django's own cursor would turn into text.

    Under a scope, a query sees only the scope's rows. A statement that writes or locks must take a stream in scope or
    the keys of a batch.
    """
    if (streams := scope.current()) is not None:
        statement = scoped.plain(statement, params, streams)
    database = connections[DEFAULT_DB_ALIAS]
    database.close_if_health_check_failed()
    database.ensure_connection()
    if database.connection not in _taught:
        database.connection.adapters.register_dumper(Array, ArrayDumper)
        _taught.add(database.connection)
    values = None
    if params is not None:
        statement, names = numbered(statement)
        values = [params[name] for name in names]
    with database.wrap_database_errors, psycopg.RawCursor(database.connection) as cursor:
        cursor.execute(statement, values, binary=True, prepare=keep_plan or _keeps_plans.get())
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def run_join(statement: str, params: Mapping[str, Any]) -> list[Any]:
    """As `run`, for a statement that joins `Rows` to the rows that `= ANY` picks from a table.

    If the table was empty at its last vacuum, the planner expects one row, and would compare each with every other.
    """
    if max(len(value.values) for value in params.values() if isinstance(value, Array)) <= _FEW:
        return run(statement, params)
    with transaction.atomic(savepoint=False):
        run("SET LOCAL enable_nestloop = off")
        rows = run(statement, params)
        run("SET LOCAL enable_nestloop TO DEFAULT")
    return rows


@lru_cache(500)
def numbered(statement: str) -> tuple[str, tuple[str, ...]]:
    """With $1 for %(name)s, and the names in order. psycopg would parse a long statement again for each call."""
    numbers: dict[str, int] = {}

    def replace(found: re.Match[str]) -> str:
        return f"${numbers.setdefault(found[1], len(numbers) + 1)}" if found[1] else "%"

    return _PLACEHOLDER.sub(replace, statement), tuple(numbers)


def make_durable() -> None:
    """For a transaction that may be on a host project's connection, whose settings are not Inorder's."""
    run(f"SELECT {DURABLE}")


def try_lock(name: str) -> bool:
    """Whether this transaction is now the only one to do the job of this name."""
    return bool(run("SELECT pg_try_advisory_xact_lock(hashtext('inorder'), hashtext(%(name)s))", {"name": name})[0][0])


def lock(name: str) -> None:
    """As `try_lock`, but waits its turn."""
    run("SELECT pg_advisory_xact_lock(hashtext('inorder'), hashtext(%(name)s))::text", {"name": name})
