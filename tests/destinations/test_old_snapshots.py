"""Work that must not grow while PostgreSQL keeps old rows, as it does those of a test's own transaction."""

import random

import pytest
from django.utils import timezone

from ingest.db import sql
from ingest.deadletters import letters
from ingest.destinations import claims, sender
from ingest.destinations.messages import Result
from ingest.models import DeliveryPace
from ingest.streams import configuration
from tests.support.engine import LATEST, SEQUENCE, event

READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int8 FROM pg_class
    WHERE relname ~ '^(ingest_)?(delivery|destination)'
"""


def entries_read(work):
    # The tables are too small for the planner to care.
    sql.run("SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true)")
    [(before,)], result = sql.run(READ), work()
    return sql.run(READ)[0][0] - before, result


@pytest.mark.fresh_plans
@pytest.mark.parametrize("limit", ["", "rate = 1000"])
def test_later_deliveries_read_no_more_than_early_ones(wired, wait, limit):
    stream, cursor, answers, costs = wired(SEQUENCE, limit), claims.Cursor(), [], []
    # The planner then takes the table for empty, as in a new database.
    sql.run("ANALYZE ingest_delivery")
    stream.send(*(event(name, version) for name in "ab" for version in range(1, 41)))
    [(place,)] = sql.run("SELECT ctid::text FROM ingest_destination")
    for _ in range(30):
        wait(milliseconds=10)
        cost, claimed = entries_read(lambda: sender.exchange(configuration(), "crm", answers, cursor=cursor))
        answers[:] = [Result(one, "delivered") for one in claimed]
        costs.append(cost)
    assert len(answers) == 2
    assert costs[-1] == costs[9]
    assert sql.run("SELECT ctid::text FROM ingest_destination") == [(place,)]
    assert DeliveryPace.objects.count() == bool(limit)


@pytest.mark.fresh_plans
def test_clock_finds_a_backlog_without_passing_what_has_gone(wired):
    stream = wired(SEQUENCE)
    stream.send(*(event("a", version) for version in range(1, 41)))
    stream.deliver()
    stream.send(event("b", 1))
    # The first read also clears away what earlier tests rolled back.
    _, (cost, work) = (entries_read(lambda: sender.next_work(["crm"], timezone.now())) for _ in range(2))
    assert work["crm"] <= timezone.now()
    assert cost < 10


@pytest.mark.parametrize("ordering", [SEQUENCE, LATEST])
@pytest.mark.parametrize("seed", range(3))
def test_no_delivery_sleeps_for_ever_or_passes_a_held_one(wired, wait, ordering, seed):
    stream = wired(ordering, 'send = "events"', "pause_after = 1000")
    chance, flying, version = random.Random(seed), [], 0
    outcomes = ["delivered"] * 5 + ["validation_failed"] * 2 + ["server_error"]
    for _ in range(60):
        if chance.random() < 0.3:
            stream.send(*(event("a", version := version + 1) for _ in range(chance.randint(1, 4))))
        if (letter := stream.deliveries.filter(state__in=["dead", "discarded"]).first()) and chance.random() < 0.5:
            if letter.state == "discarded":
                letters.restore(letter.pk, "tester")
            chance.choice([stream.discard, stream.redrive])(letter)
        wait(seconds=chance.choice([0, 1, 1, 1, 1, 20]))
        answers = [Result(one, chance.choice(outcomes), status=422) for one in flying if chance.random() < 0.7]
        flying = [one for one in flying if all(one is not answer.message for answer in answers)]
        for one in sender.exchange(configuration(), "crm", answers):
            flying.append(one)
            earlier = stream.deliveries.filter(pk__lt=one.delivery_pk, given_up=False).exclude(state="delivered")
            assert ordering == LATEST or not earlier.exists()
        assert stream.deliveries.exclude(token=None).count() <= 1
    wait(hours=2)
    for letter in stream.deliveries.filter(state="dead"):
        stream.redrive(letter)
    stream.deliver()
    assert not stream.deliveries.filter(state__in=["pending", "retrying"]).exists()


def test_redriven_delivery_goes_before_the_rest_of_a_backlog(wired):
    stream = wired(LATEST, 'send = "events"')
    stream.send(*(event("a", version) for version in range(1, 6)))

    def after(*answers):
        return sender.exchange(configuration(), "crm", list(answers))

    [first] = after()
    [second] = after(Result(first, "validation_failed", status=422))
    [third] = after(Result(second, "delivered"))
    stream.redrive(stream.deliveries.get(state="dead"))
    assert after() == []
    assert [one.key for one in after(Result(third, "delivered"))] == [first.key]
