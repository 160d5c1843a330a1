"""Whatever a sender puts in any place of its event, the result can be stored: an event, or a letter that says why."""

import base64
import copy
import json
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest.inbox.reader import read_request
from ingest.streams import reading
from tests.fuzz.making import EVENTS, NOW, TRICKY, UNSTORABLE, VALUES, examples, policy

NOON = "2025-03-01T12:00:00Z"
_THING = {
    "id": 1,
    "object": "invoice",
    "status": "paid",
    "updated_at": NOON,
    "run_attempt": 1,
    "steps": [{"status": 1}],
}
_OWN = {"id": "e", "type": "a.b", "data": {"n": 1}}
# Each has every place that its stream reads: (lines, body, headers).
SAMPLES = {
    "plain": (
        ['ordering = "latest"', 'version_type = "text"', 'tie_break = ["body.data"]'],
        _OWN | {"aggregate_id": "a", "version": "1", "epoch": 1, "deleted": False, "schema_version": 1},
        {"idempotency-key": "k"},
    ),
    "stripe": (
        ['preset = "stripe"'],
        _OWN | {"created": 1740830400, "account": "acct", "api_version": "1", "data": {"object": _THING}},
        {"content-type": "application/json"},
    ),
    "github": (
        ['preset = "github"'],
        {"action": "completed", "workflow_run": _THING},
        {"x-github-event": "workflow_run", "x-github-delivery": "e"},
    ),
    "shopify": (
        ['preset = "shopify"'],
        {"id": 1},
        {"x-shopify-topic": "a/b", "x-shopify-webhook-id": "e", "x-shopify-triggered-at": NOON},
    ),
    "paddle": (
        ['preset = "paddle"'],
        {"event_id": "e", "event_type": "a.b", "occurred_at": NOON, "data": {"id": "a"}},
        {"content-type": "application/json"},
    ),
    "cloudevents": (
        ['preset = "cloudevents"', 'ordering = "latest"'],
        {"id": "e", "source": "s", "subject": "a", "sequence": "1", "datacontenttype": "a/json", "data_base64": "e30="},
        {"content-type": "application/cloudevents+json"},
    ),
    "cloudevents, binary": (
        ['preset = "cloudevents"', 'ordering = "latest"'],
        {"n": 1},
        {"ce-id": "e", "ce-source": "s", "ce-subject": "a", "ce-sequence": "1", "content-type": "application/json"},
    ),
}
ODD_TEXT = TRICKY | UNSTORABLE | st.sampled_from(["é" * 251, "%00", "%ed%a0%80", "9999-12-31T23:59:60Z", '"\\'])
ODD = VALUES | ODD_TEXT | st.floats() | st.dictionaries(UNSTORABLE, UNSTORABLE, max_size=1)


def places(holder):
    for key, value in enumerate(holder) if isinstance(holder, list) else holder.items():
        yield holder, key
        if isinstance(value, dict | list):
            yield from places(value)


def read(stream, body, headers):
    [arrival] = read_request(stream, [body], headers, NOW)
    return arrival.event


@pytest.mark.parametrize("name", SAMPLES)
@examples(40)
@given(st.data())
def test_any_value_in_any_place_gives_an_event_or_a_plain_error(name, data):
    lines, body, headers = copy.deepcopy(SAMPLES[name])
    stream = policy(*lines)
    assert read(stream, json.dumps(body).encode(), headers).version
    for holder, key in data.draw(st.lists(st.sampled_from([*places(body), *places(headers)]), min_size=1, max_size=2)):
        holder[key] = data.draw(ODD_TEXT if holder is headers else ODD)
    event = read(stream, json.dumps(body).encode(), headers)
    assert bool(event.error) != bool(event.fingerprint and event.id)
    assert "Error" not in event.error
    for text in (event.id, event.aggregate_id, event.type, str(event.version)):
        assert len(text.encode()) <= 500 and "\0" not in text
    assert b"\0" not in event.error.encode()


@examples(30)
@given(EVENTS)
def test_githubs_form_is_the_same_event_as_its_json(issue):
    stream, headers = policy('preset = "github"'), {"x-github-event": "issues", "x-github-delivery": "e"}
    text = json.dumps({"issue": issue | {"updated_at": NOON}}, ensure_ascii=False)
    plain = read(stream, text.encode(), headers)
    assert plain.fingerprint and plain == read(stream, urlencode({"payload": text}).encode(), headers)


@examples(40)
@given(st.lists(st.text(st.sampled_from('a %+"\\/é😀'), min_size=1, max_size=6), min_size=2, max_size=2), VALUES)
def test_a_cloudevent_is_the_same_in_every_mode(names, data):
    stream, text = policy('preset = "cloudevents"', 'ordering = "latest"'), json.dumps(data).encode()
    attributes = {"specversion": "1.0", "id": names[0], "source": "s", "subject": names[1], "sequence": "7"}
    headers = {f"ce-{name}": quote(value) for name, value in attributes.items()} | {"content-type": "application/json"}
    binary = read(stream, text, headers)
    assert (binary.id, binary.aggregate_id, binary.version) == (f"s {names[0]}", f"s/{names[1]}", 7)
    assert reading.data_of(stream, reading.content(stream, text, headers)) == data
    for rest in ({"data": data}, {"data_base64": base64.b64encode(text).decode(), "datacontenttype": "text/json"}):
        assert read(stream, json.dumps(attributes | rest).encode(), {}) == binary
