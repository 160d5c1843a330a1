import json

from ingest.models import Payload
from ingest.streams import reading
from tests.support.engine import LATEST, TOKEN, TOTAL, event


def test_duplicates_are_counted_within_and_across_requests(inbox):
    stream = inbox(TOTAL)
    assert stream.store(event("s", 1), event("s", 2), event("s", 1)) == (2, 1, 0)
    assert stream.store(event("s", 2)) == (0, 1, 0)
    stream.work()
    assert (stream.state("s"), stream.counts("applied", "duplicates")) == ({"sum": 3}, (2, 2))


def test_a_repeat_is_compared_as_parsed_values(inbox):
    stream = inbox(LATEST)
    stream.store(b'{"id": 7, "aggregate_id": 42, "version": 1, "data": {"a": 1.50, "b": 100, "c": "\xc3\xa9"}}')
    respelled = rb'{"version":"001","aggregateId":"42","id":"7","sent":2,"data":{"c":"\u00e9","b":1e2,"a":15E-1}}'
    assert stream.store(respelled) == (0, 1, 0)


def test_fingerprints_are_a_stored_format(inbox, wait):
    body = b'{"id": "e", "aggregate_id": "a", "version": 1, "data": {"b": [1.50, 2.0, null], "a": "\\n\xc3\xa9"}}'
    stream = inbox(LATEST)
    stream.store(body)
    canonical = '["a",0,1,"",false,null,{"a":"\\né","b":[1.5,2,null]}]'.encode()
    assert bytes(stream.event("e").fingerprint) == reading.digest(canonical)
    assert reading.digest(b"").hex() == "cae66941d9efbd404e4d88758ea67670"


def test_same_id_with_other_content_is_one_letter_however_often_it_comes(inbox):
    stream = inbox(LATEST)
    assert stream.store(event("a", 1, "e"), event("b", 1, "e"), event("b", 1, "e")) == (2, 1, 0)
    assert stream.store(event("b", 1, "e")) == (0, 1, 0)
    stream.work()
    assert (stream.reasons(), stream.state("b")) == (["id_conflict"], None)
    stream.redrive(stream.letter())
    assert (stream.state("a"), stream.state("b"), stream.store(event("b", 1, "e"))) == ({"n": 1}, {"n": 1}, (0, 1, 0))


def test_a_repeat_stays_a_duplicate_after_fields_change(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1))
    inbox(LATEST, 'fields = { data = "body.data.n" }', name=stream.name)
    assert (stream.store(event("a", 1)), stream.reasons()) == ((0, 1, 0), [])


def test_a_repeat_of_a_discarded_event_is_dropped(inbox):
    stream = inbox(LATEST, 'projector = "tests.support.projectors:history"')
    stream.send(event("a", 1, data={"reject": True}))
    stream.discard(stream.letter())
    assert stream.store(event("a", 1, data={"reject": True})) == (0, 1, 0)


def test_window_runs_from_the_first_receipt(inbox, wait):
    stream = inbox(TOTAL, 'dedupe_for = "1h"')
    stream.store(event("s", 1))
    wait(minutes=59)
    assert stream.store(event("s", 1)) == (0, 1, 0)
    wait(minutes=1)
    assert stream.store(event("s", 1), event("s", 1)) == (1, 1, 0)


def test_invalid_event_claims_no_id_and_is_kept_once(inbox):
    stream = inbox(LATEST)
    assert stream.store(event("a", "soon", "e"), event("a", "soon", "e")) == (0, 0, 2)
    stream.send(event("a", 1, "e"))
    assert (stream.reasons(), stream.state("a")) == (["validation_failed"], {"n": 1})


def test_redrive_reads_the_bytes_again_and_claims_the_id(inbox):
    stream = inbox(TOTAL, 'fields = { id = "body.wrong" }')
    stream.send(event("s", 1), event("s", 2), event("s", 4))
    first, second, third = stream.events
    stream.redrive(first)
    assert stream.counts("dead") == (3,)

    inbox(TOTAL, name=stream.name)
    stream.send(event("s", 2), event("s", 8, "s-4"))
    for letter in (first, second, third):
        stream.redrive(letter)
    stream.send(event("s", 1))
    assert (stream.state("s"), stream.reasons()) == ({"sum": 11}, ["id_conflict"])
    assert stream.counts("applied", "stale", "duplicates") == (3, 1, 1)


def test_id_header_names_only_a_single_event(inbox):
    stream = inbox(LATEST)
    body = {"aggregate_id": "a", "version": 1}
    assert stream.store(body, headers={"idempotency-key": "k", "webhook-id": "w"}) == (1, 0, 0)
    assert stream.events.get().external_id == "w"
    assert stream.store(body, body | {"version": 2}, headers={"webhook-id": "batch"}) == (0, 0, 2)
    stream.redrive(stream.events.last())
    assert stream.counts("dead") == (2,)


def test_credentials_are_never_stored(inbox):
    stream = inbox(LATEST, 'keep_headers = "*"')
    secret = ["authorization", "cookie", "x-api-key", "x-auth-token", "proxy-authorization", "x-hub-signature-256"]
    secret += ["x-webhook-pass", "x-forwarded-uri", "referer"]
    stream.store(event("a", 1), headers=dict.fromkeys(secret, "x") | {"x-copy": f"Bearer {TOKEN}", "x-topic": "t"})
    payload = Payload.objects.get(event=stream.event("a-1"))
    assert (payload.headers, json.loads(bytes(payload.body))) == ({"x-topic": "t"}, event("a", 1))


def test_none_needs_no_aggregate_or_version_and_keeps_no_projection(inbox):
    stream = inbox('ordering = "none"')
    stream.send({"id": "bare"}, event("a", 2), event("a", 1))
    assert (stream.counts("applied"), stream.aggregate("a")) == ((3,), None)


def test_fields_in_a_whole_body_are_compared_as_read(inbox):
    stream = inbox(LATEST)
    body = {"id": "e", "aggregate_id": 42, "version": 7, "plan": "pro"}
    assert stream.store(body, body | {"aggregate_id": "42", "version": "007"}, body | {"plan": "free"}) == (2, 1, 0)


def test_null_data_is_not_the_envelope(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1, deleted=True) | {"data": None})
    assert (stream.aggregate("a").deleted, stream.state("a")) == (True, None)
