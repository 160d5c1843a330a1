"""A receiver that rejects every message, and one that rejects a few."""

from datetime import timedelta

import pytest
from django.utils import timezone

from ingest.destinations.transports.http import responses
from ingest.models import Destination
from tests.support.engine import SEQUENCE, event


def paused():
    return Destination.objects.get().paused


def run(stream, wait, rounds):
    for _ in range(rounds):
        stream.deliver()
        wait(seconds=30)


@pytest.mark.parametrize("status", [400, 402, 405, 415])
def test_run_of_rejections_pauses_and_the_rest_is_delivered_once_it_is_fixed(wired, receiver, wait, status):
    stream = wired(SEQUENCE, "pause_after = 5", "concurrency = 4")
    receiver.answer = lambda message: status
    stream.store(*(event(f"a{n}", 1) for n in range(30)))
    stream.work()
    run(stream, wait, 10)
    assert (paused(), stream.deliveries.filter(state="dead").count()) == ("automatic", 5)
    receiver.answer = lambda message: 200
    stream.deliver()
    assert (paused(), stream.deliveries.filter(state="delivered").count()) == ("", 25)


def test_one_bad_message_dies_and_pauses_nothing_however_often_it_is_redriven(wired, receiver):
    stream = wired(SEQUENCE, "pause_after = 1")
    receiver.answer = lambda message: 400
    stream.send(event("a", 1))
    stream.deliver()
    for _ in range(3):
        stream.redrive(stream.deliveries.get(state="dead"))
        stream.deliver()
    assert (paused(), stream.deliveries.get().state, len(receiver.requests)) == ("", "dead", 4)


def test_bad_message_is_not_a_probe_for_ever(wired, receiver, wait):
    stream = wired(SEQUENCE, "pause_after = 1", "retry = { attempts = 3 }")
    receiver.answer = lambda message: 500 if len(receiver.requests) == 1 else 400
    stream.send(event("a", 1))
    run(stream, wait, 6)
    assert (stream.deliveries.get().state, receiver.statuses()) == ("dead", [500, 400, 400, 400])


def test_new_message_ends_a_pause_that_a_backlog_of_bad_ones_began(wired, receiver, wait):
    stream = wired(SEQUENCE, "pause_after = 3", "concurrency = 1")
    receiver.answer = lambda message: 200 if message["aggregate_id"] == "good" else 400
    stream.store(*(event(f"bad{n}", 1) for n in range(20)))
    stream.work()
    run(stream, wait, 2)
    stream.send(event("good", 1))
    run(stream, wait, 2)
    assert receiver.delivered("good") == [1]


def test_busy_key_after_a_timeout_is_tried_again_under_that_key(wired, receiver, wait):
    stream = wired(SEQUENCE)
    receiver.answer = lambda message: [408, 409, 200][len(receiver.requests) - 1]
    stream.send(event("a", 1))
    run(stream, wait, 3)
    assert (receiver.delivered("a"), len({one.headers["idempotency-key"] for one in receiver.requests})) == ([1], 1)


def test_date_in_retry_after_is_read_by_the_receivers_clock():
    headers = {"Date": "Sun, 01 Mar 2020 10:00:00 GMT", "Retry-After": "Sun, 01 Mar 2020 10:02:00 GMT"}
    assert responses.retry_after(headers, timezone.now()) == timedelta(minutes=2)
