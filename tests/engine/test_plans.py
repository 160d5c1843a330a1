"""A burst after a lull meets statistics that say that the queues are empty. Its cost must still be linear."""

import psycopg
import pytest
from django.db import connection

from ingest.db import sql
from tests.support.engine import BY_TIME, LATEST, event

pytestmark = pytest.mark.django_db(transaction=True)
AGGREGATES = 300


def passed_over(plan):
    """The rows that the plan read only to drop them."""
    own = (plan.get("Rows Removed by Filter", 0) + plan.get("Rows Removed by Join Filter", 0)) * plan["Actual Loops"]
    return own + sum(map(passed_over, plan.get("Plans", ())))


@pytest.fixture
def waste(monkeypatch):
    """For each statement of the engine's own, the most rows that it passed over."""
    found, execute = {}, psycopg.Cursor.execute

    def explain_first(cursor, statement, values=None, **options):
        if isinstance(cursor, psycopg.RawCursor) and values and connection.in_atomic_block:
            # Pages cost as much as if a long backlog had left many.
            execute(cursor, "SAVEPOINT explained; SET LOCAL random_page_cost = 1000")
            [[[explained]]] = execute(cursor, f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", values, prepare=False)
            execute(cursor, "ROLLBACK TO explained")
            found[statement] = max(found.get(statement, 0), passed_over(explained["Plan"]))
        return execute(cursor, statement, values, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", explain_first)
    return found


@pytest.mark.parametrize("lines", [LATEST, BY_TIME, 'ordering = "sequence"\ngap_timeout = "1m"'])
def test_a_burst_after_a_lull_reads_few_rows_for_each_event(inbox, receiver, wait, waste, lines):
    stream = inbox(lines)
    for send in ("events", "state"):
        inbox.configure(f"destinations.{send}", receiver.table(stream.name, f'send = "{send}"', path=f"/{send}"))

    def burst(name, *versions):
        for place, version in enumerate(versions):
            stream.store(*(event(f"{name}{n}", version, f"{name}{n}-{place}") for n in range(AGGREGATES)))
            stream.work()

    burst("before", 2, 1)
    # Without the option, a table that is emptied would also lose its pages, and count as new.
    sql.run("VACUUM (ANALYZE, TRUNCATE false)")
    waste.clear()
    burst("after", 3, 2, 1, 1, 5)
    wait(minutes=2)
    stream.work()
    assert len(waste) > 10
    assert {statement: rows for statement, rows in waste.items() if rows > 10 * AGGREGATES} == {}
