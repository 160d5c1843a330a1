"""One statement stores the events of several streams, and each stream gets what it would have got alone."""

import json

from django.db import connection
from django.utils import timezone

from ingest.erasure import erasures
from ingest.inbox.accept import receipt, store_without_waking
from ingest.inbox.reader import read_request
from ingest.store import counts
from tests.support.engine import LATEST, event

KEY = 'keys = { account = "body.aggregate_id" }'
ROWS = {
    "event": "external_id, state, reason, fingerprint, idempotency_key",
    "payload": "body",
    "inboxentry": "external_id, variant, fingerprint",
    "task": "aggregate_id",
    "attempt": "outcome",
    "eventkey": "name, value",
    "unindexedevent": "1",
}


def together(*requests):
    read = [
        (policy, read_request(policy, [json.dumps(one).encode() for one in events], {}, timezone.now()))
        for policy, events in requests
    ]
    for _, arrivals in read:
        for one in arrivals:
            one.source = counts.HTTP
    store_without_waking(read)
    return [receipt(arrivals) for _, arrivals in read]


def query(statement, *params):
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.fetchall()


def stored(stream):
    rows = {
        table: sorted(query(f"SELECT ({columns})::text FROM ingest_{table} WHERE stream = %s", stream.name))
        for table, columns in ROWS.items()
    }
    amounts = "SELECT name, sum(amount) FROM ingest_counterdelta WHERE stream = %s GROUP BY 1"
    counted = dict(query(amounts, stream.name))
    # That one is only a sign of life, which each statement gives.
    assert counted.pop(counts.HTTP)
    return rows | counted


def test_streams_with_the_same_ids_stay_apart(inbox):
    events = [event("a", 1), event("a", 1), event("a", 1, data={"n": 9}), event("b", 1), event("b", "x"), event("c", 1)]
    shared, alone = ([inbox(LATEST), inbox(LATEST, KEY), inbox(LATEST, KEY)] for _ in range(2))
    for plain, keyed, erased in (shared, alone):
        plain.send(event("c", 1))
        keyed.send(event("c", 1, data={"n": 9}))
        erased.send(event("b", 7))
        erasures.erase(erased.name, "b", "tester", "asked for")
    receipts = together(*((stream.policy, events) for stream in shared))
    assert receipts == [together((stream.policy, events))[0] for stream in alone]
    for one, other in zip(shared, alone, strict=True):
        assert stored(one) == stored(other)
    assert [stream.event("b-1").reason for stream in shared] == ["", "", "erased"]
    assert [stream.reasons().count("id_conflict") for stream in shared] == [1, 2, 1]


def test_each_event_is_marked_with_its_own_streams_policy(inbox):
    streams = [inbox(LATEST, KEY), inbox(LATEST, KEY), inbox('ordering = "sequence"')]
    policies = [stream.policy for stream in streams]
    inbox(LATEST, 'keys = { account = "body.id" }', name=streams[1].name)
    together(*((policy, [event("a", 1)]) for policy in policies))
    assert dict(query("SELECT stream, read_under FROM ingest_task")) == {
        one.name: one.reading_digest for one in policies
    }
    assert query("SELECT stream FROM ingest_unindexedevent") == [(streams[1].name,)]
    definitions = {one.name: one.indexed_keys["account"].digest for one in policies[:2]}
    assert dict(query("SELECT stream, definition FROM ingest_eventkey")) == definitions
