import math
from types import SimpleNamespace

import pytest
from django.utils import timezone

from ingest.deadletters import letters
from ingest.destinations import claims, outbox, sender
from ingest.destinations.messages import Result
from ingest.destinations.transports.base import Transports
from ingest.models import AuditEntry
from ingest.streams import ConfigError, configuration
from tests.support.engine import LATEST, SEQUENCE, event


def exchange(*results):
    """What one worker would be given."""
    return sender.exchange(configuration(), "crm", list(results))


@pytest.mark.parametrize(("action", "sent"), [("redrive", [1, 2, 3, 4]), ("discard", [1, 3, 4])])
def test_dead_delivery_holds_the_rest_of_its_sequence(wired, receiver, action, sent):
    stream = wired(SEQUENCE)
    receiver.answer = lambda message: 422 if message["event"]["id"] == "a-2" else 200
    stream.send(*(event(name, version) for version in (4, 2, 3, 1) for name in "ab"))
    stream.deliver()
    assert (receiver.delivered("a"), receiver.delivered("b")) == ([1], [1, 2, 3, 4])
    receiver.answer = lambda message: 200
    getattr(stream, action)(stream.deliveries.get(state="dead"))
    stream.deliver()
    assert receiver.delivered("a") == sent


@pytest.mark.parametrize("status", [422, 500])
def test_outside_a_sequence_a_failing_delivery_holds_nothing(wired, receiver, status):
    stream = wired(LATEST, 'send = "events"')
    receiver.answer = lambda message: status if message["event"]["version"] == 1 else 200
    stream.send(*(event("a", version) for version in (1, 2, 3)))
    stream.deliver()
    assert receiver.delivered("a") == [2, 3]


def test_one_in_flight_for_each_aggregate_and_concurrency_in_all(wired):
    stream = wired('ordering = "none"', "concurrency = 4")
    stream.store(*(event("hot", version) for version in range(1500)), event("b", 1), *({"id": n} for n in range(5)))
    stream.work()
    flying = [*exchange(), *exchange(), *exchange()]
    assert sorted(stream.deliveries.exclude(token=None).values_list("aggregate_id", flat=True)) == ["", "", "b", "hot"]
    assert len(exchange(Result(flying[0], "delivered"))) == 1


def test_rate_holds_across_workers(wired, wait):
    stream = wired(SEQUENCE, "rate = 20", "concurrency = 1000")
    stream.store(*(event(name, 1) for name in range(100)))
    stream.work()
    started = 0
    for _ in range(29):
        started += len(exchange()) + len(exchange())
        wait(milliseconds=70)
    assert started == 40


def test_result_of_a_worker_whose_lease_ran_out_is_refused(wired, wait):
    stream = wired(SEQUENCE)
    stream.send(event("a", 1), event("a", 2))
    [late] = exchange()
    wait(seconds=10)
    assert exchange() == []
    wait(seconds=10)
    [again] = exchange()
    assert (again.key, exchange(Result(late, "delivered"))) == (late.key, [])
    first = stream.deliveries.first()
    assert (first.state, first.failures, [one.outcome for one in first.attempts.all()]) == ("pending", 0, ["timeout"])
    [second] = exchange(Result(again, "delivered"))
    assert second.revision == 2


def test_renewed_lease_outlasts_a_long_request(wired, wait):
    stream = wired(SEQUENCE, 'timeout = "5m"')
    stream.send(event("a", 1))
    [flying] = exchange()
    for _ in range(5):
        wait(seconds=10)
        claims.renew([flying], timezone.now())
    assert exchange() == []
    exchange(Result(flying, "delivered"))
    assert stream.deliveries.get().state == "delivered"


def test_restored_delivery_that_nothing_passed_holds_again(wired, receiver):
    stream = wired(SEQUENCE)
    receiver.answer = lambda message: 422
    stream.send(event("a", 1), event("a", 2))
    stream.deliver()
    stream.discard(letter := stream.deliveries.first())
    letters.restore(letter.pk, "tester")
    receiver.answer = lambda message: 200
    stream.redrive(letter)
    stream.deliver()
    assert receiver.delivered("a") == [1, 2]


def test_destination_with_a_backlog_cannot_change_its_stream(wired, inbox, receiver):
    wired(SEQUENCE).send(event("a", 1))
    with pytest.raises(ConfigError, match="unfinished deliveries"):
        inbox.configure("destinations.crm", receiver.table(inbox(SEQUENCE).name))


def test_destination_that_returns_is_sent_the_state_that_it_missed(wired, inbox, receiver):
    stream = wired(LATEST, 'send = "state"')
    del inbox.tables["destinations.crm"]
    inbox(LATEST, name=stream.name).send(event("a", 1))
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "state"'))
    stream.deliver()
    stream.deliver()
    assert (receiver.delivered("a"), AuditEntry.objects.get().action) == ([1], "returned")


def test_real_loop_keeps_no_old_rate(wired, inbox, receiver):
    stream = wired(SEQUENCE, "rate = 0.001")
    stream.send(event("a", 1), event("a", 2), event("a", 3))
    sender.Sender(configuration()).run()
    assert receiver.delivered("a") == [1]
    inbox.configure("destinations.crm", receiver.table(stream.name))
    sender.Sender(configuration()).run()
    assert receiver.delivered("a") == [1, 2, 3]


def test_message_does_not_leave_once_its_lease_has_run_out(inbox, receiver):
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.crm", receiver.table(stream.name))
    stream.send(event("a", 1))
    [message], [destination] = sender.exchange(configuration(), "crm", []), stream.policy.destinations
    with Transports() as transports:
        outcomes = [transports.send(destination, message, until).result().outcome for until in (0, math.inf)]
    assert (outcomes, receiver.delivered("a")) == (["timeout", "delivered"], [1])


def test_only_an_aggregates_first_in_a_batch_is_due(wired, receiver):
    stream = wired(SEQUENCE)
    stream.store(event("a", 1), event("a", 2), event("a", 3), event("b", 1))
    stream.work()
    assert sorted(stream.deliveries.exclude(due_at=None).values_list("external_id", flat=True)) == ["a-1", "b-1"]
    stream.deliver()
    assert receiver.delivered("a") == [1, 2, 3]


def test_delivery_behind_one_that_was_sent_before_is_not_left_asleep(wired, receiver):
    stream = wired(SEQUENCE)
    stream.send(event("a", 1))
    stream.deliver()
    stream.store(event("a", 2))
    finished = [(SimpleNamespace(pk=one.pk, aggregate_id="a", type=""), None, False) for one in stream.events]
    assert outbox.add_events(stream.policy.destinations[0], finished, timezone.now()) == 1
    stream.deliver()
    assert [one.message["event"]["id"] for one in receiver.requests] == ["a-1", "a-2"]
