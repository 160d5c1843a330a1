import json

import pytest
from django.db import connection

from ingest.aggregates import baselines
from ingest.apply import batches, claims
from ingest.deadletters import edits, letters
from ingest.erasure import erasures
from ingest.models import Cause, Erasure
from ingest.store import causes, counts
from ingest.values.errors import Conflict
from tests.support import projectors
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, event
from tests.support.replays import finish, promote, replay

MARKER = "zebracrossing"


def tables_holding(text):
    with connection.cursor() as cursor:
        found = []
        for table in connection.introspection.table_names():
            cursor.execute(
                f"SELECT 1 FROM {table} AS t WHERE t::text LIKE ANY (%s)", [[f"%{text}%", f"%{text.encode().hex()}%"]]
            )
            found += [table] * bool(cursor.fetchone())
    return found


def secret(version, id=None, **data):
    return event("a", version, id, data={"n": MARKER} | data, type=MARKER)


def test_erased_content_is_in_no_table(inbox, receiver):
    stream = inbox(SEQUENCE, ONE_TRY)
    for name, send in (("mail", "events"), ("crm", "state")):
        inbox.configure(f"destinations.{name}", receiver.table(stream.name, f'send = "{send}"'))
    receiver.answer = lambda message: (422, {}, json.dumps(message).encode())
    baselines.set_baselines(stream.name, [{"aggregate_id": "a", "version": 0, "state": {"seen": [MARKER]}}], "tester")
    stream.store(secret(1, needs=MARKER), headers={"x-who": MARKER})
    stream.send(secret(9), secret(1), f'{{"broken": "{MARKER}'.encode(), event("b", 1))
    causes.file()
    projectors.FIXED.add(MARKER)
    stream.redrive(stream.letter(reason="retries_exhausted"))
    edits.edit(stream.letter(aggregate_id="").pk, json.dumps(secret(2)).encode(), "tester", "mended")
    stream.work()
    stream.deliver()
    kept = replay(stream, "kept")
    projectors.FIXED.clear()
    replay(stream, "failing")
    stream.store(secret(3))
    assert len(tables_holding(MARKER)) >= 9

    erasures.erase(stream.name, "a", "tester", "asked for")
    assert stream.store(secret(4), secret(1), secret("soon")) == (2, 1, 0)
    stream.work()
    assert (tables_holding(MARKER), stream.aggregate("a"), stream.gap("a")) == ([], None, None)
    assert stream.counts("applied", "dead", "parked", "pending", "discarded") == (1, 0, 0, 0, 8)
    causes.file()
    assert sum(Cause.objects.values_list("count", flat=True)) == counts.destination_totals()[0]["mail"]["dead"] * 2 == 2
    assert (promote(kept).status, stream.aggregate("a"), stream.seen("b")) == ("promoted", None, [1])
    with pytest.raises(Conflict, match="erased"):
        letters.restore(stream.event("a-4").pk, "tester")


def test_batch_that_was_running_cannot_bring_it_back(inbox):
    stream = inbox(LATEST)
    stream.store(secret(1))
    batch = claims.claim(stream.policy)
    erasures.erase(stream.name, "a", "tester", "asked for")
    batches.run(batch)
    assert (tables_holding(MARKER), stream.aggregate("a")) == ([], None)


@pytest.mark.parametrize("body", [secret(1), secret("soon")], ids=["by-apply", "by-second-pass"])
def test_event_that_slipped_past_the_marker_is_removed_too(inbox, wait, body):
    stream = inbox(LATEST)
    stream.store(body, event("b", 1))
    Erasure.objects.create(stream=stream.name, aggregate_id="a", at=stream.events.first().received_at)
    stream.work()
    assert (stream.aggregate("a"), stream.state("b")) == (None, {"n": 1})
    wait(minutes=1)
    erasures.second_pass()
    assert tables_holding(MARKER) == []


def test_replay_that_regrouped_the_aggregate_cannot_bring_it_back(inbox):
    stream = inbox(LATEST)
    stream.send(secret(1) | {"account": "x"})
    inbox(LATEST, 'fields = { aggregate_id = "body.account" }', name=stream.name)
    done = replay(stream)
    erasures.erase(stream.name, "a", "tester", "asked for")
    assert (finish(done).status, tables_holding(MARKER)) == ("outdated", [])
