"""A receiver hears each piece of news once, as news."""

import pytest

from ingest.aggregates import baselines, corrections
from ingest.deadletters import letters
from tests.support.engine import BY_TIME, LATEST, SEQUENCE, event

EVENTS, STATE = 'send = "events"', 'send = "state"'


def heard(stream, receiver):
    stream.deliver()
    return [(request.message["event"]["id"], request.message["stale"]) for request in receiver.requests]


def baseline(stream, version, seen):
    baselines.set_baselines(stream.name, [{"aggregate_id": "a", "version": version, "state": {"seen": seen}}], "tester")
    stream.work()
    stream.deliver()


@pytest.mark.parametrize("lines", [SEQUENCE, LATEST])
def test_repeat_under_a_new_id_is_not_sent(wired, receiver, lines):
    stream = wired(lines, EVENTS)
    stream.send(event("a", 1), event("a", 1, "again"), event("a", 2))
    assert heard(stream, receiver) == [("a-1", False), ("a-2", False)]


def test_same_snapshot_that_wins_a_tie_by_its_id_is_no_news(wired, receiver):
    stream = wired(BY_TIME, EVENTS)
    stream.send(event("a", 1, "x"), event("a", 1, "y"))
    assert heard(stream, receiver) == [("x", False), ("y", True)]


@pytest.mark.parametrize(("lines", "before"), [(SEQUENCE, []), (LATEST, [("a-5001", True)])])
def test_event_that_a_corrected_baseline_no_longer_covers_is_news(wired, receiver, lines, before):
    stream = wired(lines, EVENTS)
    baseline(stream, 50000, [])
    stream.send(event("a", 5001))
    assert heard(stream, receiver) == before
    baseline(stream, 5000, [])
    assert heard(stream, receiver) == [*before, ("a-5001", False)]
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == len(receiver.requests)


def test_stale_event_that_an_accepted_reset_applies_is_news(wired, receiver, wait):
    stream = wired(LATEST, EVENTS)
    stream.send(event("a", 40, occurred_at="2020-01-01T00:00:00Z"), event("a", 2))
    stream.send(event("a", 1, occurred_at="2020-06-01T00:00:00Z"))
    stream.deliver()
    letters.accept_reset(stream.letter().pk, "tester")
    stream.work()
    assert [one for one in heard(stream, receiver) if one[0] == "a-2"] == [("a-2", True), ("a-2", False)]


def test_chosen_event_is_news_and_its_rival_is_stale(wired, receiver):
    stream = wired(BY_TIME, EVENTS)
    stream.send(event("a", 1, "z", data={"plan": "starter"}), event("a", 1, "x", data={"plan": "pro"}))
    stream.deliver()
    corrections.choose(stream.event("x").pk, "tester")
    stream.work()
    assert heard(stream, receiver) == [("z", False), ("x", True), ("x", False)]
    assert (stream.event("x").state, stream.event("z").state, stream.event("z").reason) == (
        "applied",
        "stale",
        "lost_tie",
    )


def test_receiver_that_holds_a_state_gets_the_corrected_one(wired, receiver):
    stream = wired(SEQUENCE, STATE)
    baseline(stream, 5000, [100])
    assert receiver.requests == []
    stream.send(event("a", 5001))
    stream.deliver()
    baseline(stream, 5000, [1000])
    baseline(stream, 6000, [7])
    assert [request.message["state"]["seen"] for request in receiver.requests] == [[100, 5001], [1000, 5001], [7]]
