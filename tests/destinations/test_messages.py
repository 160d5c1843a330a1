import threading
from decimal import Decimal

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from ingest.destinations import actions, messages, resends, sender
from ingest.destinations.messages import Result
from ingest.models import DeliveryAttempt
from ingest.streams import ConfigError, configuration
from ingest.values.errors import Conflict
from tests.support.engine import BY_TIME, LATEST, SEQUENCE, event
from tests.support.receiver import SECRET

EVENTS, STATE = 'send = "events"', 'send = "state"'


def keys(receiver):
    return [request.headers["webhook-id"] for request in receiver.requests]


def test_message_is_whole_exact_and_signed(wired, receiver, monkeypatch):
    monkeypatch.setenv("CRM_AUTH", "Bearer crm-token")
    stream = wired(LATEST, EVENTS, 'headers_env = { Authorization = "CRM_AUTH" }')
    price = b'{"id":"e","aggregate_id":"a","version":7,"type":"t",'
    price += b'"occurred_at":1772359200,"data":{"p":0.10000000000000000001}}'
    stream.send(price, event("a", 6))
    stream.deliver()
    data = {"p": Decimal("0.10000000000000000001")}
    outer = {"stream": stream.name, "aggregate_id": "a", "revision": 1, "version": 7, "state": data, "deleted": False}
    outer["origin"] = {}
    first, late = receiver.requests
    inner = {"id": "e", "type": "t", "version": 7, "occurred_at": "2026-03-01T10:00:00Z", "data": data}
    assert first.message == outer | {"stale": False, "event": inner}
    assert (late.message | {"event": late.message["event"]["data"]}) == outer | {"stale": True, "event": {"n": 6}}
    assert (first.headers["idempotency-key"], first.headers["authorization"]) == (keys(receiver)[0], "Bearer crm-token")
    Webhook(SECRET).verify(first.raw, first.headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(late.raw, first.headers)


def test_outer_fields_are_the_aggregate_once_that_event_was_decided(wired, receiver):
    stream = wired(SEQUENCE)
    stream.send(event("a", 2), event("a", 1))
    stream.deliver()
    assert [(r.message["revision"], r.message["state"]["seen"]) for r in receiver.requests] == [(1, [1]), (2, [1, 2])]


def test_filters(wired, receiver):
    stream = wired('ordering = "none"', 'types = ["invoice.*"]', 'aggregates = "eu_*"')
    stream.send(
        event("eu_1", 1, type="invoice.paid"), event("eu_1", 2, type="note"), event("us_1", 3, type="invoice.paid")
    )
    stream.deliver()
    assert [(r.message["event"]["version"], r.message["state"]) for r in receiver.requests] == [(1, None)]


def test_rebuild_sends_no_event_twice(wired, receiver):
    stream = wired(SEQUENCE)
    stream.send(event("a", 1), event("a", 3))
    stream.skip("a")
    stream.send(event("a", 2))
    stream.redrive(stream.letter())
    stream.deliver()
    assert (receiver.delivered("a"), receiver.requests[-1].message["state"]) == ([1, 3, 2], {"seen": [1, 2, 3]})


def test_state_is_sent_once_for_many_changes_and_not_for_a_stale_event(wired, receiver):
    stream = wired(LATEST, STATE)
    stream.send(event("a", 1), event("a", 3))
    stream.deliver()
    stream.send(event("a", 2))
    stream.deliver()
    assert (receiver.delivered("a"), stream.deliveries.count()) == ([3], 1)


def test_change_revives_a_dead_state_delivery_and_the_old_state_is_never_sent(wired, receiver):
    stream = wired(LATEST, STATE)
    receiver.answer = lambda message: 422 if message["version"] == 6 else 200
    stream.send(event("a", 6))
    stream.deliver()
    letter = stream.deliveries.get(state="dead")
    stream.send(event("a", 7))
    with pytest.raises(Conflict):
        stream.redrive(letter)
    stream.deliver()
    assert (receiver.statuses(), receiver.delivered("a")) == ([422, 200], [7])


@pytest.mark.parametrize("outcome", ["delivered", "validation_failed"])
def test_change_while_in_flight_is_sent_afterwards(wired, receiver, outcome):
    stream = wired(BY_TIME, STATE)
    stream.send(event("a", 1772359200, "x", data={"plan": "free"}))
    [flying] = sender.exchange(configuration(), "crm", [])
    stream.send(event("a", 1772359200, "y", data={"plan": "pro"}))
    assert sender.exchange(configuration(), "crm", []) == []
    [second] = sender.exchange(configuration(), "crm", [Result(flying, outcome)])
    assert (second.revision, b'"pro"' in second.body, second.key == flying.key) == (2, True, False)


def test_resend_gives_fresh_keys_to_one_aggregate_or_all(wired, receiver, monkeypatch):
    monkeypatch.setattr(resends, "_BATCH", 2)
    stream = wired(LATEST, STATE)
    stream.send(*(event(name, 1) for name in "abc"))
    stream.deliver()
    actions.resend_state("crm", "tester", aggregate_id="b")
    stream.deliver()
    actions.resend_state("crm", "tester")
    for _ in range(4):
        stream.deliver()
    assert ([len(receiver.delivered(name)) for name in "abc"], len(set(keys(receiver)))) == ([2, 3, 2], 7)


def test_test_message_goes_out_while_paused_and_changes_nothing(wired, receiver):
    stream = wired(LATEST, STATE)
    actions.pause("crm", "tester")
    receiver.answer = lambda message: 401
    attempt = actions.send_test("crm", "tester")
    assert (attempt.outcome, receiver.requests[0].message["revision"], stream.deliveries.count()) == (
        "auth_failed",
        0,
        0,
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("{url}\n{secret}", 'send: missing; under "latest" choose'),
        ("{url}\n{state}", "secret_env: missing"),
        ("{state}", "url: give either url or handler"),
        ('url = "crm.example.com"\n{secret}\n{state}', "write a whole URL"),
        ('url = "https://me:pw@example.com"\n{secret}\n{state}', "keep credentials out of it"),
        ('{url}\nsecret_env = "TEST_TOKEN"\n{state}', "whsec_ and then base64"),
        ('{url}\n{secret}\n{state}\ntypes = ["a"]', "types: a state has no type"),
        ('{url}\n{secret}\n{state}\nheaders_env = {{ Webhook-Id = "HOME" }}', "one that Inorder sets itself"),
        ('{url}\n{secret}\n{state}\nheaders_env = {{ X-Key = "NOT_SET" }}', "NOT_SET is not set"),
        ('handler = "os:getcwd"\n{state}', "it must have the form def handle(message)"),
        ("{url}\n{secret}\n{state}\nrate = 0", "rate = 0"),
    ],
)
def test_wrong_destination_is_named_with_its_fix(inbox, receiver, lines, message):
    stream = inbox(LATEST)
    text = lines.format(url='url = "https://example.com"', secret='secret_env = "TEST_SIGNING"', state=STATE)
    with pytest.raises(ConfigError, match=r"\[destinations.crm\]") as raised:
        inbox.configure("destinations.crm", f'stream = "{stream.name}"\n{text}')
    assert message in str(raised.value)


def hang(data):
    threading.Event().wait(60 if data["n"] < 3 else 0)
    return data


def test_hanging_upcaster_costs_a_claim_one_wait_and_holds_up_no_other_event(inbox, receiver, monkeypatch):
    """Under `latest`, a stale event meets its upcaster only here, where the destination is locked."""
    stream = inbox(LATEST, f'schemas.none = {{ upcast = "{__name__}:hang" }}')
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "events"'))
    stream.send(event("a", 3), event("b", 3))
    stream.deliver()
    stream.send(event("a", 1), event("b", 1), event("c", 3))
    monkeypatch.setattr(messages, "LONGEST_UPCAST_SECONDS", 1)
    monkeypatch.setattr(messages, "BUDGET_SECONDS", 0)
    claims = [sender.exchange(configuration(), "crm", []) for _ in range(4)]
    assert [[bool(one.problem) for one in claimed] for claimed in claims] == [[True], [True], [False], []]
    assert not DeliveryAttempt.objects.filter(outcome="timeout").exists()
