import time
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection

from ingest.apply import batches, stream_projector
from ingest.db.time_limit import Overran, TimeLimit
from tests.support import projectors
from tests.support.engine import HISTORY, LATEST, ONE_TRY, SEQUENCE, event

EVALUATE = 'projector = "tests.support.projectors:evaluate"'


def test_retries_back_off_until_they_are_exhausted(inbox, wait):
    stream = inbox(SEQUENCE, 'retry = { attempts = 4, base = "10s", cap = "30s" }')
    stream.send(event("a", 1), event("a", 2, data={"needs": "fix"}))
    for longest in (10, 20, 30):
        failed = stream.event("a-2")
        assert timedelta(seconds=longest / 2) <= failed.retry_at - failed.processed_at <= timedelta(seconds=longest)
        stream.work()
        assert stream.event("a-2").failures == failed.failures
        wait(seconds=longest)
        stream.work()
    letter = stream.letter(reason="retries_exhausted")
    assert [one.trigger for one in letter.attempts.order_by("pk")] == ["first", "retry", "retry", "retry"]
    assert (letter.error, stream.seen("a")) == ("RuntimeError: fix is missing", [1])
    assert "projectors.py" in letter.attempts.last().trace
    stream.redrive(letter)
    assert (stream.event("a-2").state, stream.event("a-2").failures) == ("retrying", 1)


def test_retry_that_succeeds_releases_the_followers(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1, data={"needs": "fix"}), event("a", 2))
    projectors.FIXED.add("fix")
    wait(seconds=1)
    stream.work()
    assert (stream.seen("a"), stream.outcomes("a-1")) == ([1, 2], ["handler_error", "applied"])


def test_failed_call_leaves_no_trace_in_its_batch(inbox):
    stream = inbox('ordering = "none"', HISTORY)
    stream.store(event("a", 1), event("a", 2, data={"reject": True}), event("a", 3))
    stream.work()
    assert (stream.seen("a"), stream.letter(reason="validation_failed").error) == ([1, 3], "the amount is negative")


@pytest.mark.parametrize(
    ("code", "state"),
    [
        ("[state, event.id, event.type, event.aggregate_id, event.version]", [None, "a-1", "t", "a", 1]),
        ("{'at': event.occurred_at}", {"at": "2026-03-01T10:00:00Z"}),
        ("{'sum': event.data['price'] * 3}", {"sum": Decimal("0.3")}),
        (r"{'\0': '\ud800'}", {"\ufffd": "\ufffd"}),
    ],
)
def test_what_a_projector_gets_and_may_return(inbox, code, state):
    stream = inbox(LATEST, EVALUATE)
    stream.send(event("a", 1, data={"code": code, "price": 0.1}, type="t", occurredAt="2026-03-01T11:00:00+01:00"))
    assert stream.state("a") == state


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("None", "The projector returned None"),
        ("{'x': float('nan')}", "cannot be stored as JSON: nan"),
        ("{'x': object()}", "cannot be stored as JSON"),
        ("__import__('sys').exit(3)", "SystemExit: 3"),
        (r"int('\0\ud800')", "ValueError"),
        ("time.sleep(60)", "took longer than 2s"),
    ],
)
def test_misbehaving_projector_is_charged_and_its_neighbours_are_not(inbox, code, error):
    stream = inbox(LATEST, EVALUATE, ONE_TRY, 'projector_timeout = "2s"')
    stream.store(*(event(name, 1, data={"code": code if name == "b" else "1"}) for name in "abc"))
    stream.work()
    assert error in stream.letter(reason="retries_exhausted", aggregate_id="b").error
    assert stream.outcomes("a-1") == stream.outcomes("c-1") == ["applied"]


def test_call_that_misses_its_interruption_gets_another():
    with pytest.raises(Overran), TimeLimit(0.01) as limit, limit.call():
        with suppress(Overran):
            time.sleep(60)
        time.sleep(60)


def test_event_that_postgresql_refuses_is_found_among_its_neighbours(inbox):
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE ingest_projection ADD CHECK (aggregate_id <> 'bad' OR state::text NOT LIKE '%40%')")
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.store(*(event("bad", version) for version in range(2, 60)))
    stream.work()
    stream.store(event("bad", 1), *(event(f"n{index}", 1) for index in range(40)))
    stream.work()
    letter = stream.letter(reason="retries_exhausted")
    assert (letter.external_id, stream.seen("bad")) == ("bad-40", list(range(1, 40)))
    assert letter.error.startswith("PostgreSQL refused the write")
    assert stream.counts("applied", "parked") == (79, 19)
    assert stream.events.filter(failures__gt=0).count() == 1


@pytest.mark.parametrize("lines", [SEQUENCE, f"{LATEST}\n{HISTORY}", f'ordering = "none"\n{HISTORY}'])
def test_batch_that_runs_out_of_time_leaves_the_rest_queued(inbox, lines):
    stream, slow = inbox(lines), {"takes": stream_projector.BUDGET_SECONDS}
    stream.store(*(event(name, version, data=slow) for name in "ab" for version in (1, 2, 3)))
    batches.run_next(stream.policy)
    assert stream.counts("applied", "pending") == (1, 5)
    stream.work()
    assert (stream.counts("applied"), stream.seen("b")[-1]) == ((6,), 3)
