"""Keeps the engine's query plans from one test to the next, as a worker keeps them from batch to batch.

Planning a statement on a few rows costs more than running it, and the engine keeps no plan inside a transaction that
is not its own. A test that has thousands of rows, or counts those that a query reads, is marked `fresh_plans`.
"""

from functools import partial

import pytest
from django.db import connection, transaction
from psycopg.pq import TransactionStatus

from ingest.db import sql


@pytest.fixture
def db(db, request, monkeypatch):
    connection.ensure_connection()
    session = connection.connection
    if not connection.in_atomic_block or request.node.get_closest_marker("fresh_plans"):
        session.execute("DEALLOCATE ALL")
        yield
        return
    session.prepared_max = 500
    session.execute("SET LOCAL plan_cache_mode = force_generic_plan")
    monkeypatch.setattr(sql, "run", partial(sql.run, keep_plan=True))
    yield
    if session.info.transaction_status == TransactionStatus.INTRANS and not connection.needs_rollback:
        connection.check_constraints()
        # Through libpq, since psycopg drops its prepared statements after a rollback that it sees.
        session.pgconn.exec_(b"ROLLBACK")
        transaction.set_rollback(True)
