import math
import threading
from datetime import timedelta

import psycopg
import pytest
from django.utils import timezone

from ingest.apply import batches, claims, leases, rounds
from ingest.apply.loading import loader
from ingest.models import CounterDelta, Lease
from ingest.store import counts, wake
from ingest.store.moves import Overtaken
from tests.support.engine import BY_TIME, HISTORY, LATEST, SEQUENCE, TOTAL, event


@pytest.fixture
def statements(monkeypatch):
    """All that reaches PostgreSQL, through the ORM or not, but for settings."""
    sent, execute = [], psycopg.Cursor.execute

    def counting(cursor, query, *args, **options):
        if not query.startswith("SET "):
            sent.append(query)
        return execute(cursor, query, *args, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", counting)
    return sent


@pytest.mark.parametrize("lines", [LATEST, SEQUENCE, TOTAL, f'{BY_TIME}\ntie_break = "body.data.n"'])
def test_statements_per_batch_do_not_grow_with_its_size(inbox, statements, lines):
    def cost(aggregates):
        stream = inbox(lines)
        statements.clear()
        for versions in [(3, 6, 6), (1, 2, 4, 3)]:
            stream.store(*(event(name, v) for name in range(aggregates) for v in versions), b"{invalid")
            stream.store(*(event(name, versions[0], f"again-{name}-{versions[0]}") for name in range(aggregates)))
            assert batches.run_next(stream.policy)
        assert stream.counts("pending") == (0,)
        return len(statements)

    assert cost(8) == cost(150)


@pytest.mark.parametrize("lines", [LATEST, SEQUENCE])
def test_one_event_in_order_takes_few_statements(inbox, statements, lines):
    stream = inbox(lines)
    stream.send(event("a", 1))
    stream.store(event("a", 2))
    statements.clear()
    batches.run_next(stream.policy)
    # Four claim it, four load it and four write it.
    assert len([one for one in statements if "ingest_" in one]) == 12
    assert stream.outcomes("a-2") == ["applied"]


def test_hot_aggregate_takes_turns_with_the_others(inbox):
    stream = inbox(LATEST)
    stream.store(*(event("hot", version) for version in range(7000)))
    stream.store(event("before", 1), event("later", 1))
    for _ in range(2):
        batches.run_next(stream.policy)
    assert stream.state("before") == stream.state("later") == {"n": 1}
    assert stream.counts("pending") > (2000,)


def test_leased_aggregate_is_passed_over_and_blocks_no_other(inbox):
    stream = inbox(LATEST)
    stream.store(*(event("hot", version) for version in range(2500)))
    first = claims.claim(stream.policy)
    stream.store(event("a", 1), event("z", 1))
    second = claims.claim(stream.policy)
    assert {task.aggregate_id for task in first.tasks} == {"hot"}
    assert ({task.aggregate_id for task in second.tasks}, claims.claim(stream.policy)) == ({"a", "z"}, None)


def test_claim_beside_a_lease_takes_every_free_task_once(inbox):
    stream = inbox(LATEST)
    stream.store(*(event("held", version) for version in range(80)))
    claims.claim(stream.policy)
    stream.store(*(event(name, version) for name in "abz" for version in range(40)))
    assert [task.aggregate_id for task in claims.claim(stream.policy).tasks] == sorted("abz" * 40)


@pytest.mark.parametrize("lines", [LATEST, SEQUENCE])
@pytest.mark.parametrize("taken", [1, 20])
def test_a_version_that_came_before_is_found_among_many_arrivals(inbox, lines, taken):
    stream = inbox(lines)
    stream.store(event("a", taken, "earlier"))
    batches.run_next(stream.policy)
    stream.store(*(event(name, version) for name in "ab" for version in range(1, 21)))
    batches.run_next(stream.policy)
    assert list(stream.events.filter(reason="repeat").values_list("aggregate_id", flat=True)) == ["a"]


def test_streams_take_turns(inbox, monkeypatch):
    busy, quiet = inbox(LATEST), inbox(LATEST)
    busy.store(*(event(name, 1) for name in range(2500)))
    quiet.store(event("a", 1))
    order, run = [], batches.run
    monkeypatch.setattr(batches, "run", lambda batch: (order.append(batch.policy.name), run(batch)))
    rounds.drain({stream.name: stream.policy for stream in (busy, quiet)})
    assert order.index(quiet.name) <= 1 < len(order)


def test_round_leaves_out_the_streams_that_another_worker_has_done(inbox, monkeypatch):
    streams = [inbox(SEQUENCE) for _ in range(4)]
    for stream in streams:
        stream.store(event("a", 1))
    monkeypatch.setattr(rounds, "_TURNS", 1)
    turns = rounds._round({stream.name: stream.policy for stream in streams})
    next(turns)
    next(stream for stream in streams if stream.counts("pending") == (1,)).work()
    assert list(turns) == [1, 1]


def test_result_of_a_worker_whose_lease_ran_out_is_refused(inbox):
    stream = inbox(TOTAL)
    stream.store(event("s", 5))
    late = claims.claim(stream.policy)
    leases.take_back_abandoned(stream.policy)
    assert claims.claim(stream.policy) is None
    Lease.objects.update(expires_at=timezone.now() - timedelta(hours=1))
    leases.take_back_abandoned(stream.policy)
    with pytest.raises(Overtaken):
        batches.run(late)
    stream.work()
    assert (stream.state("s"), stream.outcomes("s-5")) == ({"sum": 5}, ["applied"])


def test_counts_are_the_same_before_and_after_folding(inbox, wait):
    stream = inbox(LATEST)
    stream.send(event("a", 2), event("a", 1), event("a", 1), b"{")
    before = counts.totals(), counts.per_minute(timezone.now())
    counts.fold()
    assert (counts.totals(), counts.per_minute(timezone.now()), CounterDelta.objects.count()) == (*before, 0)
    assert {name: amount for *_, name, amount in before[1]} == {
        "received": 4,
        "applied": 1,
        "stale": 1,
        "duplicate": 1,
        "validation_failed": 1,
    }


def test_slow_hot_aggregate_gets_only_its_share_of_a_batch(inbox):
    stream = inbox(SEQUENCE)
    stream.store(*(event("a", version, data={"takes": 0.06}) for version in range(1, 50)), event("b", 1))
    batches.run_next(stream.policy)
    assert (stream.seen("a"), stream.seen("b")) == ([1, 2], [1])
    stream.work()
    assert stream.seen("a") == list(range(1, 50))


@pytest.mark.parametrize("lines", [SEQUENCE, f'ordering = "none"\n{HISTORY}'])
def test_batch_loads_only_the_states_that_fit_and_takes_the_longest_waiting_first(inbox, monkeypatch, lines):
    stream = inbox(lines)
    stream.send(*(event(name, 1) for name in "abcde"))
    monkeypatch.setattr(loader, "MAX_BYTES", 2 * len('{"seen":[1]}'))
    stream.store(*(event(name, 2) for name in "edcba"), event("new", 1))
    batches.run_next(stream.policy)
    assert [stream.seen(name) for name in [*"abcde", "new"]] == [[1], [1], [1], [1, 2], [1, 2], [1]]
    stream.work()
    assert [stream.seen(name) for name in "abcde"] == [[1, 2]] * 5


def test_wake_up_that_is_put_off_still_comes(monkeypatch):
    asked = threading.Semaphore(0)
    monkeypatch.setattr(wake, "_behind_until", math.inf)
    monkeypatch.setattr(wake, "now", lambda *_: asked.release())
    for _ in range(2):
        wake.soon()
        assert asked.acquire(timeout=20)
