"""A header's value is stored only if something needs it."""

import json

import pytest
from django.utils import timezone

from ingest.brokers.kafka import records
from ingest.db import sql
from ingest.deadletters import edits
from ingest.inbox.reader import read_request
from ingest.models import Payload, PolicyChange, Stream
from ingest.sources.files.messages import Message
from ingest.streams import ConfigError
from ingest.streams.presets import Preset
from tests.retention.test_erasure import tables_holding
from tests.support.engine import BY_TIME, LATEST, event

PROXY = {"x-origin-verify": "proxysecret", "x-amzn-oidc-data": "eyJ.proxysecret.x"}
UNPLACED = {"id": "x", "version": 1, "data": {}}


def _unwrap(body, headers):
    return json.dumps(json.loads(body) | {"aggregate_id": headers.get("x-account")}).encode()


SILENT = Preset(title="Silent", defaults={"ordering": "latest"}, unwrap=_unwrap)
DECLARING = Preset(title="Declaring", defaults={"ordering": "latest"}, unwrap=_unwrap, headers=["x-acc*"])


def stored(stream):
    return Payload.objects.get(event=stream.events.last()).headers


def test_only_values_that_are_read_listed_or_harmless_are_stored(inbox):
    lines = ("fields = { type = 'headers.\"x-kind\"' }", "tie_break = 'headers.\"x-rank\"'", 'keep_headers = "x-my-*"')
    stream = inbox(BY_TIME, *lines)
    wanted = {"x-kind": "paid", "x-rank": "2", "x-my-region": "eu", "user-agent": "curl"}
    stream.store(event("a", "2020-01-01T00:00:00Z"), headers=wanted | PROXY | {"x-my-token": "proxysecret"})
    assert stored(stream) == wanted | {":omitted": "x-origin-verify,x-amzn-oidc-data"}
    assert tables_holding("proxysecret") == []


def test_the_json_content_type_is_stored_short_and_read_whole(inbox):
    stream = inbox(LATEST, "fields = { type = 'headers.\"content-type\"' }")
    sent = {"date": '":json":1', "content-type": "application/json", "b3": '"content-type":"application/json"'}
    stream.store(event("a", 1), headers=sent)
    stream.work()
    assert (stream.event("a-1").type, stream.event("a-1").state) == ("application/json", "applied")
    assert list(stored(stream).items()) == list(sent.items())
    [(in_the_table,)] = sql.run("SELECT headers FROM ingest_payload")
    assert list(in_the_table) == ["date", ":json", "b3"]


def test_a_brokers_headers_keep_their_values(inbox):
    stream, body, now = inbox(LATEST), json.dumps(event("a", 1)).encode(), timezone.now()
    of_kafka = records.headers("topic", 0, 1, -1, None, [(b"tenant", b"acme")], False)
    arrivals = [
        *read_request(stream.policy, [body], of_kafka, now),
        *Message(1, body, {"tenant": "acme"}).events(stream.policy, now),
        *read_request(stream.policy, [body], {"tenant": "acme", "sqs-message-id": "posing"}, now),
    ]
    assert [json.loads(one.headers).get("tenant") for one in arrivals] == ["acme", "acme", None]


def test_an_expression_over_all_headers_keeps_them_all(inbox):
    stream = inbox(LATEST, 'fields = { data = "headers" }')
    stream.store(event("a", 1), headers={"x-plan": "pro"})
    stream.work()
    assert stream.state("a") == {"x-plan": "pro"}


@pytest.mark.parametrize(("preset", "keeps_all"), [("SILENT", True), ("DECLARING", False)])
def test_a_users_preset_gets_the_headers_that_it_reads(inbox, preset, keeps_all):
    stream = inbox(f'preset = "{__name__}:{preset}"')
    stream.store(UNPLACED, headers={"x-account": "a"} | PROXY)
    stream.work()
    assert (stream.state("a"), "x-origin-verify" in stored(stream)) == ({}, keeps_all)


def test_only_the_invalid_events_of_a_request_keep_the_rest(inbox):
    stream = inbox(LATEST)
    stream.store(event("a", 1), UNPLACED, headers=PROXY)
    assert ["x-origin-verify" in one.payload.headers for one in stream.events] == [False, True]


def test_fixing_fields_and_redriving_reads_a_header_and_drops_the_rest(inbox):
    stream = inbox(LATEST)
    stream.store(UNPLACED, headers={"x-account": "a"} | PROXY)
    stream.redrive(stream.letter())
    inbox(LATEST, "fields = { aggregate_id = 'headers.\"x-account\"' }", name=stream.name)
    stream.redrive(stream.letter())
    assert (stream.state("a"), stored(stream)["x-account"], tables_holding("proxysecret")) == ({}, "a", [])


def test_a_discard_drops_them(inbox):
    stream = inbox(LATEST)
    stream.store(UNPLACED, headers=PROXY)
    stream.discard(stream.letter())
    assert tables_holding("proxysecret") == []
    assert json.loads(bytes(stream.events.get().payload.body)) == UNPLACED


def test_an_edit_drops_them_from_original_and_copy(inbox):
    stream = inbox(LATEST)
    stream.store(UNPLACED, headers=PROXY)
    edits.edit(stream.letter().pk, json.dumps(event("a", 1)).encode(), "tester", "fixed")
    assert tables_holding("proxysecret") == []


def test_headers_that_are_not_kept_still_tell_nameless_events_apart(inbox):
    stream = inbox(LATEST)
    for delivery in "121":
        stream.store({"version": 1}, headers={"x-delivery": delivery})
    assert stream.events.count() == 2


@pytest.mark.parametrize(("name", "error"), [("X-Region", "lower case"), ("authorization", "never stored")])
def test_keep_headers_refuses_what_it_could_not_keep(inbox, name, error):
    with pytest.raises(ConfigError, match=error):
        inbox(LATEST, f'keep_headers = ["{name}"]')


def test_keep_headers_unsettles_nothing(inbox):
    stream = inbox(LATEST)
    before = Stream.objects.get()
    inbox(LATEST, 'keep_headers = ["x-region"]', name=stream.name)
    assert Stream.objects.values_list("digest", "read_under", "unsettled").get() == (
        *(before.digest, before.read_under, False),
    )
    assert ["keep_headers" in one.policy for one in PolicyChange.objects.order_by("pk")] == [False, True]
