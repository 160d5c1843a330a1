"""Bugs planted in the engine, to show that the checker sees each kind."""

import json
import random

import pytest

from ingest.apply import writer as applying
from ingest.completeness.fetching import runner
from ingest.completeness.heads import comparison
from ingest.db import sql
from ingest.destinations import outbox
from ingest.inbox import writer
from ingest.models import Projection
from ingest.ordering import sequence
from ingest.sources import bodies
from ingest.store import moves
from ingest.worker import calls
from tests.chaos import checker, site, traffic
from tests.chaos.producer import FlakyProducer
from tests.chaos.receiver import FlakyReceiver, Message
from tests.support.engine import event
from tests.support.receiver import SECRET
from tests.support.replays import promote, replay


def acknowledge_without_storing(patch):
    write = writer.write
    patch.setattr(writer, "write", lambda claims, *rest: write(claims[1:] or claims, *rest))


def forget_the_ids(patch):
    row = writer._row
    patch.setattr(writer, "_row", lambda *claim: (claim[0].name, random.randbytes(8).hex(), *row(*claim)[2:]))


def apply_on_arrival(patch):
    patch.setattr(
        sequence, "decide", lambda decision, arrivals: [_apply(decision, event) for event in reversed(arrivals)]
    )


def _apply(decision, event):
    decision.advance(event, decision.project(event, decision.current and decision.current.state))
    decision.applied(event)
    decision.may_lower = True


def never_release(patch):
    patch.setattr(sequence._Walk, "_blockage", lambda walk, index: sequence.Blockage(sequence.GapState.HELD, None, 1))


def owe_too_little(patch):
    add = outbox.add_events
    patch.setattr(outbox, "add_events", lambda destination, finished, now: add(destination, finished[1:], now))


def send_the_last_first(patch):
    add = outbox.add_events
    patch.setattr(outbox, "add_events", lambda destination, finished, now: add(destination, finished[::-1], now))


def keep_no_state(patch):
    patch.setattr(applying, "write_projections", lambda *_: None)


def count_no_moves(patch):
    patch.setattr(moves, "moved", lambda *_: {})


def overlook_the_heads(patch):
    patch.setattr(comparison, "_replace_gaps", lambda *_: 0)


def fetch_nothing(patch):
    patch.setattr(runner, "claim", lambda *_: [])


@pytest.fixture
def producer():
    source = traffic.Source(random.Random(3), failing=0)
    with FlakyProducer(source, random.Random(3), moods={"answered": 1}) as producer:
        yield producer


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("TEST_SIGNING", SECRET)
    with FlakyReceiver(random.Random(3), failing=0) as receiver:
        yield receiver


@pytest.mark.parametrize(
    ("plant", "kind"),
    [
        (None, None),
        (acknowledge_without_storing, "lost"),
        (keep_no_state, "lost"),
        (forget_the_ids, "applied twice"),
        (apply_on_arrival, "applied out of order"),
        (never_release, "left waiting"),
        (owe_too_little, "deliveries missing"),
        (send_the_last_first, "deliveries out of order"),
        (count_no_moves, "counts unlike their rows"),
        (overlook_the_heads, "dropped and still missing"),
        (fetch_nothing, "dropped and still missing"),
    ],
)
def test_checker_sees_a_planted_bug(inbox, receiver, producer, wait, monkeypatch, plant, kind):
    streams = {}
    for name in [name for name, stream in traffic.STREAMS.items() if stream.is_small]:
        monkeypatch.delitem(traffic.STREAMS, name)  # they would only double the time
    for name, stream in traffic.STREAMS.items():
        # Polling for heads writes on a connection of its own, which would wait for this test's transaction.
        fetch = producer.lines(name).partition("\nheads")[0]
        streams[name] = inbox(stream.lines("tests.chaos.rules"), fetch, name=name)
        inbox.configure(f"destinations.{name}", site.destination_lines(name, receiver))
    if plant:
        plant(monkeypatch)
    for name, events in producer.source.requests(1):
        streams[name].store(*bodies.split(json.dumps(events).encode()))
        producer.source.acknowledge(name, events)
    for name in streams.keys() & traffic.FETCHING:
        comparison.compare(streams[name].policy, [comparison.Head(traffic.aggregate(0), traffic.VERSIONS)])
    for _ in range(3):
        for stream in streams.values():
            stream.work()
        wait(seconds=3)
        calls.drain()
    for stream in streams.values():
        stream.work()
        stream.deliver()
    found = checker.check(sql.run, 1, producer.source, receiver.accepted)
    assert found[kind] if kind else not any(found.values()), found


def test_promotion_does_not_hide_a_wrong_state(inbox):
    stream = inbox(traffic.STREAMS["ledger"].lines("tests.chaos.rules"), name="ledger")
    stream.send(event("a", 1) | {"data": {"n": 1}})
    Projection.objects.update(state={"count": 2})
    promote(replay(stream))
    assert checker.check(sql.run, 1, traffic.Source(None), [])["states unlike their replay"] == 1


def test_what_a_failover_lost_is_counted_apart_until_it_is_back(inbox):
    stream, source = inbox(traffic.STREAMS["ledger"].lines("tests.chaos.rules"), name="ledger"), traffic.Source(None)
    before = checker.check(sql.run, 1, source, [])
    assert source.owed("ledger", "sent-0", 1, 20) == []
    source.lost.add(("ledger", "sent-0/2"))
    found = checker.check(sql.run, 1, source, [])
    assert (found["lost"], found["failed over and still missing"]) == (before["lost"] - 1, 1)
    stream.send(*source.owed("ledger", "sent-0", 1, 20))
    assert checker.check(sql.run, 1, source, [])["failed over and still missing"] == 0


def test_checker_sees_an_event_that_was_to_be_discarded(inbox):
    stream, source = inbox(traffic.STREAMS["plans"].lines(""), name="plans"), traffic.Source(None)
    stream.send(source.event("plans", "corrected-7", traffic.WRONG))
    assert checker.check(sql.run, 1, source, [])["corrections without effect"] == 1


@pytest.mark.parametrize(
    ("states", "kind", "count"),
    [
        ([(1, 20), (2, 7)], "deliveries out of order", 1),
        ([(1, 7), (1, 20)], "deliveries under two keys", 1),
        ([(1, 20), (10**12, 7), (10**12 + 1, 20)], "deliveries out of order", 0),
    ],
)
def test_states_are_judged_by_revision(inbox, states, kind, count):
    accepted = [
        Message(str(key), "plans", "sent-0", version, revision) for key, (revision, version) in enumerate(states)
    ]
    assert checker.check(sql.run, 1, traffic.Source(None), accepted)[kind] == count
