import gzip
import json
from datetime import UTC, datetime

import pytest
from cloudevents.core.bindings import http
from cloudevents.core.v1.event import CloudEvent

from consoleapp.access.masks import Mask
from ingest.streams.config import masks
from tests.console.pages import read
from tests.senders.requests import (
    CLOUDEVENTS,
    GITHUB,
    NOON,
    OPEN,
    PADDLE,
    SHOPIFY,
    STRIPE,
    github,
    paddle,
    shopify,
    stripe,
    stripe_event,
)
from tests.support import projectors, replays
from tests.support.engine import ONE_TRY

CUSTOMER = {"object": "customer", "id": "cus_1"}
MODES = (http.to_binary_event, http.to_structured_event)


def cloud(encode, data, media_type="application/json", **attributes):
    known = {"id": "1", "source": "/shop", "subject": "é 100%", "type": "changed", "sequence": "7"}
    given = known | {"time": datetime(2025, 3, 1, tzinfo=UTC), "datacontenttype": media_type} | attributes
    message = encode(CloudEvent({name: value for name, value in given.items() if value}, data))
    return message.body, message.headers


@pytest.mark.parametrize("data", ["", 'fields = { data = "body" }'])
def test_what_differs_between_deliveries_makes_no_conflict(inbox, send, data):
    at_stripe, at_paddle = inbox(STRIPE, data), inbox(PADDLE, data)
    for n, receipt in enumerate([(1, 0, 0), (0, 1, 0)]):
        assert send(at_stripe, *stripe(stripe_event("e", "customer.updated", CUSTOMER, pending_webhooks=n))) == receipt
        assert send(at_paddle, *paddle("e", "price.updated", {"id": "pri_1"})) == receipt


def test_a_connected_account_has_its_own_aggregates_and_a_delete_keeps_its_state(inbox, send):
    stream = inbox(STRIPE)
    send(stream, *stripe(stripe_event("e", "customer.deleted", CUSTOMER, account="acct_1")))
    assert (stream.state("acct_1/customer/cus_1"), stream.aggregate("acct_1/customer/cus_1").deleted) == (
        CUSTOMER,
        True,
    )


def test_shopify_is_ordered_to_the_nanosecond_and_its_ids_are_exact(inbox, send):
    stream, id = inbox(SHOPIFY), 2**63 - 25
    send(stream, *shopify("products/delete", {"id": id}, "2025-03-01T12:00:00.000000002Z"))
    send(stream, *shopify("products/update", {"id": id, "title": "Hat"}, "2025-03-01T12:00:00.000000001Z"))
    assert (stream.state(f"products/{id}"), stream.aggregate(f"products/{id}").deleted) == ({"id": id}, True)


@pytest.mark.parametrize(
    ("lines", "make", "data"),
    [
        (STRIPE, lambda: stripe(stripe_event("e", "invoice.upcoming", {"object": "invoice"})), {"object": "invoice"}),
        (STRIPE, lambda: stripe({"id": "e", "object": "v2.core.event", "type": "v1.x", "created": NOON}), None),
        (GITHUB, lambda: github("ping", {"zen": "Hi"}), {"zen": "Hi"}),
        (GITHUB, lambda: github("check_run", {"action": "rerequested", "check_run": {"id": 1}}), {"id": 1}),
        (SHOPIFY, lambda: shopify("shop/redact", {"shop_id": 1}), {"shop_id": 1}),
        (PADDLE, lambda: paddle("e", "report.created", {"rows": 1}), {"rows": 1}),
        (CLOUDEVENTS, lambda: cloud(MODES[0], {"n": 1}, subject=None), {"n": 1}),
        (CLOUDEVENTS, lambda: cloud(MODES[1], {"n": 1}, sequence=None), {"n": 1}),
    ],
    ids=["preview", "thin", "ping", "request", "shopify", "paddle", "no subject", "no sequence"],
)
def test_an_event_that_cannot_be_ordered_is_delivered(inbox, send, receiver, lines, make, data):
    stream, (body, headers) = inbox(lines), make()
    inbox.configure("destinations.all", receiver.table(stream.name, 'send = "events"'))
    assert send(stream, body, headers) == (1, 0, 0)
    stream.deliver()
    event, [request] = stream.events.get(), receiver.requests
    assert (event.state, event.version, stream.aggregate(event.aggregate_id)) == ("applied", None, None)
    assert request.message["event"]["data"] == (data or json.loads(body))


@pytest.mark.parametrize(
    ("lines", "sent", "aggregate", "state"),
    [
        (
            GITHUB,
            github("issues", {"issue": {"id": 1, "updated_at": NOON, "title": "a+b & é\0"}}, form=True),
            "issue/1",
            {"id": 1, "updated_at": NOON, "title": "a+b & é\ufffd"},
        ),
        (CLOUDEVENTS, cloud(MODES[0], b"[1,\n2]"), "/shop/é 100%", [1, 2]),
        (CLOUDEVENTS, cloud(MODES[0], '{"a":1}\n{"b":2}', "text/plain"), "/shop/é 100%", '{"a":1}\n{"b":2}'),
        (CLOUDEVENTS, cloud(MODES[0], b"\x1f\x8b\xff", "application/gzip"), "/shop/é 100%", {"data_base64": "H4v/"}),
    ],
    ids=["form", "array", "text", "bytes"],
)
def test_a_body_is_stored_as_it_came_and_read_again(inbox, send, lines, sent, aggregate, state):
    stream = inbox(lines, ONE_TRY, 'projector = "tests.senders.test_reading:once_fixed"')
    assert send(stream, *sent) == (1, 0, 0)
    assert bytes(stream.letter().payload.body) == sent[0]
    projectors.FIXED.add("senders")
    stream.redrive(stream.letter())
    assert stream.state(aggregate) == state
    assert replays.diff(replays.replay(stream)) == {"same": 1}


def once_fixed(state, event):
    assert "senders" in projectors.FIXED
    return event.data


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        ({"n": 1}, "application/json"),
        (b'{"n": 1}', "application/json"),
        ("é", "text/plain"),
        (b"\0\xff", "image/png"),
        (None, "application/json"),
    ],
)
def test_a_cloudevent_is_the_same_in_every_mode(inbox, send, data, media_type):
    stream = inbox(CLOUDEVENTS)
    binary, structured = (cloud(mode, data, media_type) for mode in MODES)
    batch = b"[%s,%s]" % (structured[0], cloud(MODES[1], data, media_type, source="/till")[0])
    assert (send(stream, *binary), send(stream, *structured)) == ((1, 0, 0), (0, 1, 0))
    assert send(stream, batch, {"Content-Type": "application/cloudevents-batch+json"}) == (1, 1, 0)


def test_broken_json_in_a_binary_cloudevent_is_a_dead_letter_with_its_id(inbox, send):
    stream = inbox(CLOUDEVENTS)
    assert send(stream, *cloud(MODES[0], b'1, "id": "2"')) == (0, 0, 1)
    assert (stream.letter().external_id, "not JSON" in stream.letter().error) == ("/shop 1", True)


def test_a_single_senders_body_is_decompressed_and_never_split(inbox, send):
    stream, one = inbox('preset = "stripe"', OPEN), stripe_event("e", "customer.updated", CUSTOMER)
    assert send(stream, json.dumps([one, one]).encode(), {}) == (0, 0, 1)
    assert send(stream, gzip.compress(json.dumps(one).encode("utf-8-sig")), {"Content-Encoding": "gzip"}) == (1, 0, 0)


def test_the_handshake_is_answered_for_cloudevents_alone(inbox, client):
    origin = {"WebHook-Request-Origin": "events.example.com"}
    answer = client.options(f"/in/{(stream := inbox(CLOUDEVENTS)).name}", headers=origin)
    assert (answer.status_code, answer["WebHook-Allowed-Origin"]) == (200, "events.example.com")
    assert client.options(f"/in/{stream.name}").status_code == 405
    assert client.options(f"/in/{inbox(STRIPE).name}", headers=origin).status_code == 405


ISSUE = {"action": "edited", "issue": {"id": 1, "updated_at": NOON, "title": "HUSH", "n": "plain"}}
CHANGED = stripe_event("e", "customer.updated", CUSTOMER | {"email": "HUSH", "n": "plain"}, {"email": "HUSH too"})


@pytest.mark.parametrize(
    ("lines", "path", "make"),
    [
        (STRIPE, "body.data.object.email", lambda: stripe(CHANGED)),
        (GITHUB, "body.issue.title", lambda: github("issues", ISSUE | {"changes": {"title": {"from": "HUSH"}}})),
        (GITHUB, "body.issue.title", lambda: github("issues", ISSUE, form=True)),
        (CLOUDEVENTS, "body.data.card", lambda: cloud(MODES[0], {"card": "HUSH", "n": "plain"})),
        (CLOUDEVENTS, "body.data.card", lambda: cloud(MODES[1], b'{"card":"HUSH", "n": "plain"}')),
        (CLOUDEVENTS, "body.user", lambda: cloud(MODES[0], {"n": "plain"}, user="HUSH")),
    ],
    ids=["previous_attributes", "changes", "form", "binary", "base64", "attribute"],
)
def test_a_mask_covers_every_place_where_the_sender_puts_the_value(inbox, send, operator, lines, path, make):
    stream = inbox(lines, f'mask = "{path}"')
    send(stream, *make())
    event = stream.events.get()
    text = read(operator, f"/events/{event.pk}").text
    assert "HUSH" not in text and "eyJjYXJk" not in text
    state = Mask(stream.name, (masks.parse(path),)).state(stream.state(event.aggregate_id))
    assert "HUSH" not in str(state) and state["n"] == "plain"


def test_a_shopify_change_without_its_time_is_invalid(inbox):
    stream = inbox(SHOPIFY)
    headers = {"x-shopify-topic": "orders/updated", "x-shopify-webhook-id": "e"}
    assert stream.store({"id": 1}, headers=headers) == (0, 0, 1)
    assert "X-Shopify-Triggered-At" in stream.letter().error
    assert stream.store({"about": "no resource"}, headers=headers) == (1, 0, 0)


JOB = {"x-github-delivery": "e", "x-github-event": "workflow_job"}


@pytest.mark.parametrize(
    ("lines", "body", "headers", "ending"),
    [
        (GITHUB, {}, {"x-github-delivery": "e"}, "evaluated: the request has no X-GitHub-Event header"),
        (GITHUB, {"workflow_job": {"id": 1, "steps": 3}}, JOB, "evaluated: steps must be an array"),
        (CLOUDEVENTS, {"id": "1", "source": "s", "data_base64": "!"}, {}, "evaluated: data_base64 is not base64"),
        (CLOUDEVENTS, {"id": "1", "source": "s", "data_base64": 5}, {}, "evaluated: data_base64 is not base64"),
        (CLOUDEVENTS, {"id": "1"}, {}, "id is missing: nothing at body.source"),
        (CLOUDEVENTS, {"source": "s"}, {}, "id is missing: nothing at body.id"),
    ],
)
def test_a_presets_error_names_its_cause_in_plain_words(inbox, lines, body, headers, ending):
    (stream := inbox(lines)).store(body, headers=headers)
    assert stream.letter().error.endswith(ending)


def test_each_source_and_subject_is_an_aggregate_of_its_own(inbox, send):
    stream = inbox(CLOUDEVENTS)
    ids = {("/shop/eu", "7"): "/shop/eu/7", ("/shop", "orders/7"): "/shop/orders/7"}
    for (source, subject), id in ids.items():
        send(stream, *cloud(MODES[1], {"of": id}, id=id, source=source, subject=subject))
    assert [stream.state(id) for id in ids.values()] == [{"of": id} for id in ids.values()]
