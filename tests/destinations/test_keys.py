"""Which events are sent, how often, and under which key."""

import pytest
from django.db import transaction
from django.utils import timezone

from ingest.apply import queries
from ingest.db import sql
from ingest.destinations import actions, outbox, sender
from ingest.ordering.facts import Finished
from ingest.retention import sweep
from ingest.streams import configuration, reading
from ingest.streams.presets import Preset
from ingest.values import exact_json
from tests.support.engine import LATEST, SEQUENCE, event
from tests.support.replays import replay

EVENTS, STATE = 'send = "events"', 'send = "state"'
SHOPS = Preset(title="Shops", origin=lambda event: {"shop": event["body"]["shop"]})


def keys(receiver):
    return [request.headers["webhook-id"] for request in receiver.requests]


def heard(receiver):
    return [(request.message["event"]["id"], request.message["stale"]) for request in receiver.requests]


def decide_again(stream, *verdicts):
    """Each is an event's id, and whether it is now stale."""
    finished = []
    for id, stale in verdicts:
        [row] = sql.run(f"SELECT {queries.EVENT} FROM ingest_event WHERE external_id = %(id)s", {"id": id})
        finished.append(Finished(queries.to_event(row), None, stale))
    outbox.add_events(stream.policy.destinations[0], finished, timezone.now())
    stream.deliver()


def lose(stream, *events):
    """The receiver gets these, and the database then goes back to before them."""
    with transaction.atomic():
        stream.send(*events)
        stream.deliver()
        transaction.set_rollback(True)


def test_stale_event_that_is_applied_later_is_news_once(wired, receiver):
    stream = wired(LATEST, EVENTS)
    stream.send(event("a", 2), event("a", 1))
    for stale in (True, False, True, False):
        decide_again(stream, ("a-1", stale), ("a-2", not stale))
    assert (heard(receiver), len(set(keys(receiver)))) == ([("a-2", False), ("a-1", True), ("a-1", False)], 3)


def test_event_that_is_stale_and_applied_in_one_batch_is_sent_as_applied(wired, receiver):
    stream = wired(LATEST, EVENTS)
    stream.store(event("a", 1))
    decide_again(stream, ("a-1", True), ("a-1", False))
    assert heard(receiver) == [("a-1", False)]


def test_event_has_its_key_again_after_a_restore_and_other_content_does_not(wired, receiver):
    stream = wired(LATEST, EVENTS)
    lose(stream, event("a", 1))
    lose(stream, event("a", 2), event("a", 1))
    lose(stream, event("a", 1, data={"other": True}))
    first, _, again, other = keys(receiver)
    assert first == again != other


def test_other_state_under_a_revision_that_was_lost_has_another_key(wired, receiver):
    stream = wired(LATEST, STATE)
    stream.send(event("a", 1))
    lose(stream, event("a", 2))
    lose(stream, event("a", 3))
    assert ([one.message["revision"] for one in receiver.requests], len(set(keys(receiver)))) == ([2, 2], 2)


@pytest.mark.parametrize("send", [EVENTS, STATE])
def test_event_of_format_1_keeps_its_key(wired, receiver, send):
    stream = wired(LATEST, send)
    stream.send(event("a", 1))
    stream.events.update(idempotency_key=None)
    stored, delivery = stream.events.get(), stream.deliveries.get()
    if send == EVENTS:
        source = (stored.pk, stored.received_at.timestamp())
        replay(stream, effects="crm")
    else:
        source = ("a", 1, 0, delivery.created_at.timestamp())
    stream.deliver()
    key = "msg_" + reading.digest(exact_json.dumps(("crm", stream.name, source))).hex()
    assert keys(receiver) == [key] * (2 if send == EVENTS else 1)


@pytest.mark.parametrize("reason", ["repeat", "replaced", "baseline"])
def test_backfill_leaves_out_what_is_never_sent(inbox, receiver, reason):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1, "first"), event("a", 1, "again"), event("a", 2))
    assert stream.events.filter(state="stale").update(reason=reason) == 1
    inbox.configure("destinations.crm", receiver.table(stream.name))
    assert replay(stream, effects="crm").backfilled == 2
    stream.deliver()
    assert heard(receiver) == [("first", False), ("a-2", False)]


@pytest.mark.parametrize("send", [EVENTS, STATE])
def test_message_names_its_origin(wired, receiver, send):
    stream = wired(f'{LATEST}\npreset = "{__name__}:SHOPS"', send)
    stream.send(event("a", 1, shop="one"), event("b", 1, shop="two"), event("c", 1))
    sender.Sender(configuration()).run()
    origins = {one.message["aggregate_id"]: one.message["origin"] for one in receiver.requests}
    assert origins == {"a": {"shop": "one"}, "b": {"shop": "two"}}
    assert "the preset's origin" in stream.deliveries.get(state="dead").error


def test_state_keeps_its_origin_when_its_event_is_removed(wired, receiver, wait):
    stream = wired(f'{SEQUENCE}\npreset = "{__name__}:SHOPS"\nkeep_for = "40d"', STATE)
    stream.send(event("a", 1, shop="one"))
    stream.deliver()
    wait(days=41)
    while sweep.step():
        pass
    actions.resend_state("crm", "tester", aggregate_id="a")
    stream.deliver()
    last = receiver.requests[-1].message
    assert (last["event"], last["origin"]) == (None, {"shop": "one"})
