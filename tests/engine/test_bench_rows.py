import pytest
from django.db import connection

from ingest.models import Attempt, CounterDelta, Delivery, DeliveryAttempt, Event, Gap, InboxEntry, Payload, Projection
from ingest.models.events import AttemptRow
from ingest.models.keys import EventKey
from ingest.store import counts
from tests.benchmarks import console_data

TABLES = [Attempt, EventKey, DeliveryAttempt, Delivery, Gap, InboxEntry, Payload, Projection, Event]
# Attempts are compared through their view.
_OF_ATTEMPTS = {field.name for field in Event._meta.fields if field.name.startswith(("attempt_", "parked_"))}
_NOT_LOADED = {"id", "idempotency_key", *_OF_ATTEMPTS}


def rows():
    """Keys are replaced by the ids that they stand for. Of times, durations and traces, only their presence counts."""
    ids = dict(Event.objects.values_list("pk", "external_id"))

    def cell(column, value):
        if column in ("at", "duration_ms", "trace", "delivery_id") or column.endswith("_at"):
            return value not in (None, "")
        if column == "idempotency_key":
            return None
        return ids[value] if column == "event_id" else repr(value)

    found = {
        model.__name__: sorted(
            [(column, cell(column, value)) for column, value in row.items() if column not in _NOT_LOADED]
            for row in model.objects.values()
        )
        for model in TABLES
    }
    deltas = CounterDelta.objects.values_list("stream", "name")
    sums = {key: sum(t.amount for t in CounterDelta.objects.filter(stream=key[0], name=key[1])) for key in set(deltas)}
    return found | {"counts": {key: amount for key, amount in sums.items() if amount and "source:" not in key[1]}}


def test_the_console_benchmark_loads_what_the_engine_would_write(inbox, tmp_path, wait, receiver):
    (tmp_path / "bench_billing.py").write_text(console_data.MODULE)
    streams = {name: inbox(text, console_data.KEYS, name=name) for name, text in console_data.STREAMS.items()}
    inbox.configure("destinations.books", receiver.table("ledger", 'aggregates = ["acct_hot"]'))
    for name, aggregate, version, state, currency in console_data.arrivals(1):
        streams[name].send(*[console_data.body(aggregate, version, currency)] * (2 if state == "stale" else 1))
    streams["ledger"].deliver()
    wait(minutes=31)
    streams["orders"].work()
    written = rows()
    assert counts.totals()["orders"]["dead"] == 1

    for model in [AttemptRow, *TABLES[1:], CounterDelta]:
        model.objects.all().delete()
    digests = {name: one.policy.indexed_keys["customer"].digest for name, one in streams.items()}
    console_data.load(connection.connection, 1, key_digests=digests)
    for table, loaded in rows().items():
        assert loaded == written[table], table


@pytest.mark.fresh_plans
def test_a_page_reads_few_of_many_events(inbox, tmp_path, admin_client):
    # The rows that earlier tests rolled back would count too.
    connection.connection.execute("TRUNCATE ingest_event CASCADE")
    (tmp_path / "bench_billing.py").write_text(console_data.MODULE)
    for name, text in console_data.STREAMS.items():
        inbox(text, name=name)
    console_data.load(connection.connection, 200)
    connection.connection.execute("ANALYZE ingest_event")

    def rows_read():
        tables = "SELECT relid FROM pg_partition_tree('ingest_event')"
        indexes = f"SELECT indexrelid FROM pg_index WHERE indrelid IN ({tables})"
        read = f"SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM ({indexes} UNION {tables}) AS relations(oid)"
        return connection.connection.execute(read).fetchone()[0]

    for path in ["/", "/events", "/dead-letters", "/parked", "/streams/ledger/aggregate?id=acct_hot"]:
        before = rows_read()
        assert admin_client.get(path).status_code == 200
        assert rows_read() - before < 700, path
