"""Events move between the partitions of their table, and the attempt that decides one stays in its row."""

import psycopg
import pytest
from django.db import connection

from ingest.aggregates import corrections
from ingest.db import queues, sql
from ingest.erasure import erasures
from ingest.models import Attempt, AttemptRow, Event, Payload
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, event

PARTITIONS = ("pending", "waiting", "dead", "done")
_ROWS_READ = """
    SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class
    WHERE relname ~ '^(ingest_)?event_(pending|waiting|dead|done)'
"""


def stored():
    return {
        name: sorted(id for (id,) in sql.run(f"SELECT external_id FROM ingest_event_{name}")) for name in PARTITIONS
    }


def execute(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def test_each_state_has_its_partition(inbox):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1), event("a", 3), event("b", 1, data={"needs": "fix"}))
    stream.store(event("a", 2))
    assert stored() == {"pending": ["a-2"], "waiting": ["a-3"], "dead": ["b-1"], "done": ["a-1"]}
    stream.work()
    assert stored() == {"pending": [], "waiting": [], "dead": ["b-1"], "done": ["a-1", "a-2", "a-3"]}
    assert {*Payload.objects.values_list("stream"), *Attempt.objects.values_list("stream")} == {(stream.name,)}


def test_an_attempt_that_decides_an_event_needs_no_row(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 2), event("a", 1))
    assert AttemptRow.objects.count() == 0
    applied, stale = Attempt.objects.order_by("pk")
    assert (applied.event, applied.outcome, applied.trigger) == (stream.event("a-2"), "applied", "first")
    assert (stale.outcome, stale.at, "2" in stale.detail) == ("stale", stream.event("a-1").processed_at, True)


def test_the_attempt_that_parks_an_arrival_needs_no_row(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 3))
    [before], parked_at = Attempt.objects.values(), stream.event("a-3").processed_at
    assert (before["outcome"], before["trigger"], before["at"]) == ("parked", "first", parked_at)
    assert "1 to 2" in before["detail"]
    stream.send(event("a", 1), event("a", 2))
    assert AttemptRow.objects.count() == 0
    assert stream.outcomes("a-3") == ["parked", "applied"]
    assert Attempt.objects.order_by("pk").values()[0] == before
    erasures.erase(stream.name, "a", "tester", "asked to")
    assert Attempt.objects.order_by("pk").values()[0] == before | {"detail": ""}


def test_attempts_keep_their_order_and_outlast_later_decisions(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1))
    stream.store(event("a", 2), event("a", 2))
    stream.work()
    before = list(stream.event("a-2").attempts.order_by("pk").values())
    stream.send(event("a", 2))
    corrections.withdraw(stream.event("a-2").pk, "tester", "wrong")
    stream.work()
    assert stream.outcomes("a-2") == ["duplicate", "applied", "duplicate", "discarded"]
    assert list(stream.event("a-2").attempts.order_by("pk").values()[:2]) == before


def test_an_erasure_blanks_the_attempt_in_the_events_row(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 2), event("a", 1))
    erasures.erase(stream.name, "a", "tester", "asked to")
    assert list(Attempt.objects.order_by("pk").values_list("outcome", "detail")) == [("applied", ""), ("stale", "")]


@pytest.mark.django_db(transaction=True)
def test_queues_shrink_in_a_lull_and_keep_their_events(inbox, monkeypatch):
    monkeypatch.setattr(queues, "BLOATED_BYTES", 200_000)
    stream = inbox(SEQUENCE)
    stream.store(*(event(f"a{number}", 1) for number in range(2000)), event("parked", 2))
    stream.work()
    stream.store(event("pending", 1))

    def size():
        return sql.run("SELECT pg_total_relation_size('ingest_event_pending')")[0][0]

    Event.objects.filter(state="pending").update(received_at="2999-01-01T00:00Z")
    grown = size()
    queues.shrink()
    assert size() == grown > 500_000
    with psycopg.connect(**connection.get_connection_params()) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        reader.execute("SELECT 1")
        Event.objects.filter(state="pending").update(received_at="2020-01-01T00:00Z")
        queues.shrink()
        assert size() == grown
    queues.shrink()
    assert size() < 200_000
    stream.send(event("parked", 1))
    assert (stream.seen("parked"), stream.seen("pending")) == ([1, 2], [1])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("vacuum", ["VACUUM ANALYZE", "VACUUM FULL ANALYZE"])
def test_a_backlog_is_read_by_index_though_the_queues_look_empty(inbox, vacuum):
    stream, many = inbox(SEQUENCE, ONE_TRY), 600

    def backlog(name):
        for version, data in ((3, {}), (2, {}), (1, {}), (4, {"needs": "fix"}), (5, {})):
            stream.store(*(event(f"{name}{number}", version, data=data) for number in range(many)))
            stream.work()

    def rows_read():
        sql.run("SELECT pg_stat_force_next_flush()::text")
        return sql.run(_ROWS_READ)[0][0]

    backlog("first")
    execute("DELETE FROM ingest_event WHERE state <> 'applied'")
    execute(f"{vacuum} ingest_event")
    before = rows_read()
    backlog("second")
    assert 5 * many < rows_read() - before < 100 * many


def test_no_column_of_a_queue_table_makes_analyze_take_a_large_sample(inbox):
    """A column that is added later has the default target, and would raise the whole table's."""
    large = """
        SELECT attrelid::regclass::text, attname::text FROM pg_attribute LEFT JOIN pg_index ON indexrelid = attrelid
        WHERE coalesce(indrelid, attrelid) = ANY (%(tables)s::text[]::regclass[]) AND attnum > 0 AND NOT attisdropped
          AND coalesce(indkey[attnum - 1], 0) = 0 AND coalesce(attstattarget, -1) NOT BETWEEN 0 AND 10
    """
    assert sql.run(large, {"tables": list(queues.TABLES)}) == []
    assert sql.run(large, {"tables": ["ingest_event_done"]})


@pytest.mark.parametrize("size", [1, 3, 200])
def test_a_column_of_equal_values_arrives_whole(inbox, size):
    for type, one, other in (("text", "é", ""), ("int8", 7, 0), ("bytea", b"\0", b""), ("bool", False, True)):
        for values in ([one] * size, [None] * size, [one, *[other] * size, one], [None, *[one] * size, None]):
            assert sql.run(f"SELECT %(values)b::{type}[]", {"values": sql.Array(type, values)}) == [(values,)]
