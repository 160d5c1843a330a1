"""`each`: many events in one request, and JSON in a string."""

import json
from types import SimpleNamespace

import pytest
from django.utils import timezone

from ingest.brokers.kafka import messages
from ingest.brokers.sqs import records
from ingest.deadletters import edits, letters
from ingest.erasure.erasures import erase
from ingest.inbox import accept
from ingest.inbox.reader import events_of_message
from ingest.models import Payload
from ingest.rehearsal import samples
from ingest.sources import encoding
from ingest.sources.files import reader
from ingest.sources.files.imports import Import
from ingest.streams import envelopes
from ingest.streams.documents import ENVELOPE
from ingest.values.exact_json import dumps
from tests.support import replays
from tests.support.engine import BY_TIME, LATEST, TOKEN, event

BEARER = {"Authorization": f"Bearer {TOKEN}"}
EVENTS, SNS = 'each = "body.events[]"', 'each = "from_json(body.Message)"'
STATUSES = 'each = "body.entry[].changes[].value.statuses[]"'
PHONE = "envelope.entry[0].changes[0].value.metadata.phone_number_id"
WHATSAPP = (BY_TIME, STATUSES, 'fields.id = ["body.id", "body.status"]', 'fields.version = "body.timestamp"')
BY_PHONE = f'fields.aggregate_id = ["{PHONE}", "body.id"]'


def change(phone, *ids, kind="statuses"):
    items = [{"id": id, "status": "read", "timestamp": "1700000000"} for id in ids]
    contacts = [{"wa_id": f"person-of-{id}"} for id in ids]
    return {"field": "messages", "value": {"metadata": {"phone_number_id": phone}, "contacts": contacts, kind: items}}


def whatsapp(*entries):
    return dumps({"object": "whatsapp_business_account", "entry": [{"id": "1", "changes": one} for one in entries]})


def notification(message, **more):
    text = message if isinstance(message, str) else json.dumps(message)
    return json.dumps({"Type": "Notification", "MessageId": "n1", "TopicArn": "arn:t", "Message": text} | more).encode()


def stored(stream):
    payloads = Payload.objects.filter(stream=stream.name).order_by("pk")
    return [bytes(one.body) + dumps(one.headers) for one in payloads]


def test_an_item_sees_its_own_branch_and_stores_nothing_of_its_siblings(inbox, send):
    stream = inbox(*WHATSAPP, BY_PHONE)
    request = whatsapp([change("p1", "m1", "m2"), change("p2", "m3")], [change("p3", "m4")])
    assert [send(stream, request, BEARER) for _ in range(2)] == [(4, 0, 0), (0, 4, 0)]
    assert [one.aggregate_id for one in stream.events] == ["p1/m1", "p1/m2", "p2/m3", "p3/m4"]
    assert not any(part in stored(stream)[0] for part in (b"m2", b"p2", b"person"))

    replays.promote(replays.replay(stream))
    erase(stream.name, "p1/m1", "tester", "asked")
    assert stream.state("p3/m4")["status"] == "read"
    assert b"m1" not in b"".join(stored(stream))


def test_an_invalid_item_keeps_enough_of_its_envelope_for_a_fix_and_no_longer(inbox, send):
    stream = inbox(*WHATSAPP, 'fields.aggregate_id = ["envelope.typo", "body.id"]')
    # Equal items, which only their envelopes tell apart.
    assert send(stream, whatsapp([change("p1", "m1"), change("p2", "m1")]), BEARER) == (0, 0, 2)
    assert stream.events.count() == 2
    assert b"person" not in b"".join(stored(stream))
    inbox(*WHATSAPP, BY_PHONE, name=stream.name)
    stream.redrive(stream.events.last())
    assert stream.state("p2/m1")["status"] == "read"
    assert [b"business_account" in one for one in stored(stream)] == [True, False]


def test_items_that_are_picked_across_branches_are_not_given_a_branch(inbox):
    stream = inbox(LATEST, 'each = "body.pages[].events[] | [1:]"', 'fields.type = "envelope.pages[0].kind"')
    pages = [{"kind": name, "events": [event(name, 1), event(name, 2)]} for name in "ab"]
    assert stream.store({"pages": pages}) == (3, 0, 0)
    assert {one.type for one in stream.events} == {"a"}


@pytest.mark.parametrize("in_a_string", [False, True])
def test_an_item_is_stored_with_its_digits_and_its_key_order(inbox, in_a_string):
    item = '{"z":[1.10,1e3,-0,0.00000001,12345678901234567890.123456789012],"id":"é","a":"\\ud800"}'
    stream = inbox('ordering = "none"', SNS if in_a_string else EVENTS)
    assert stream.store(notification(item) if in_a_string else b'{"events":[%s]}' % item.encode()) == (1, 0, 0)
    assert bytes(stream.event("é").payload.body) == item.encode()


BAD = [b"true", b"7", b"NaN", b"1e99999999999999999999", b'"\xff"', b"[" * 300 + b"]" * 300]


@pytest.mark.parametrize("bad", [*BAD[:2], *(b'{"id":"x","a":%s}' % one for one in BAD[2:])], ids=range(len(BAD)))
def test_a_bad_item_spoils_no_sibling(inbox, send, bad):
    stream = inbox('ordering = "none"', EVENTS)
    assert send(stream, b'{"events":[{"id":"a"},%s,{"id":"b"}]}' % bad, BEARER) == (2, 0, 1)
    assert bytes(stream.letter().payload.body) == bad


def test_a_string_that_is_no_json_spoils_no_sibling(inbox):
    stream = inbox(LATEST, 'each = "body.Records[].from_json(text)"', 'fields.type = "envelope.Records[0].kind"')
    texts = {"one": json.dumps(event("a", 1)), "bad": "{oops", "two": json.dumps(event("b", 1))}
    assert stream.store({"Records": [{"kind": kind, "text": text} for kind, text in texts.items()]}) == (2, 0, 1)
    assert (stream.event("b-1").type, bytes(stream.letter().payload.body)) == ("two", b"{oops")


@pytest.mark.parametrize("each", ["body[].events[]", "body.events[?version > `0`]", "body.other || body.events"])
def test_a_request_may_be_an_array_of_envelopes(inbox, send, each):
    request = dumps([{"events": [event(name, 1), event(name, 2)]} for name in "ab"])
    assert send(inbox(LATEST, f'each = "{each}"'), request, BEARER) == (4, 0, 0)


def test_an_id_in_a_header_names_no_item_of_several(inbox, send):
    stream, headers = inbox('ordering = "none"', EVENTS), BEARER | {"webhook-id": "w"}
    assert send(stream, dumps({"events": [{"n": 1}, {"n": 2}]}), headers) == (0, 0, 2)
    assert send(stream, dumps({"events": [{"n": 3}]}), headers) == (1, 0, 0)


def test_a_request_of_another_kind_is_kept_as_discarded(inbox, send):
    stream, request = inbox(*WHATSAPP, BY_PHONE), whatsapp([change("p1", "m1", "m2", kind="messages")])
    assert [send(stream, request, BEARER) for _ in range(2)] == [(0, 0, 0)] * 2
    [kept] = stream.events
    assert (kept.state, bytes(kept.payload.body), stream.reasons()) == ("discarded", request, [])

    inbox(*(line.replace("statuses", "messages") for line in WHATSAPP), BY_PHONE, name=stream.name)
    letters.restore(kept.pk, "tester")
    stream.redrive(kept)
    assert [one.state for one in stream.events] == ["applied"] * 2


@pytest.mark.parametrize(
    ("each", "request_body", "error"),
    [
        (SNS, notification("You have chosen to subscribe", Type="SubscriptionConfirmation"), "not JSON"),
        (SNS, notification("[" * 100_000), "nested deeper"),
        (SNS, b"<xml/>", "not JSON"),
        (EVENTS, b'{"event":[]}', "finds nothing at body.events[]"),
        ('each = "body.Message"', notification({}), "from_json() opens"),
        ('each = "sort(body.a)"', b'{"a":1}', "cannot be evaluated"),
    ],
    ids=range(6),
)
def test_a_request_that_cannot_be_opened_is_kept_whole(inbox, send, each, request_body, error):
    stream = inbox(LATEST, each)
    assert send(stream, request_body, BEARER) == (0, 0, 1)
    stream.redrive(stream.letter())
    assert bytes(stream.letter().payload.body) == request_body
    assert error in stream.letter().error


@pytest.mark.parametrize("before", ["", 'each = "body.typo[]"'])
def test_a_redrive_opens_a_request_once_the_stream_is_fixed(inbox, send, before):
    stream = inbox(LATEST, before)
    request = dumps({"events": [event("a", 1, data={"secret": 1}), event("b", 1), {"id": "bad"}]})
    assert send(stream, request, BEARER) == (0, 0, 1)
    inbox(LATEST, EVENTS, name=stream.name)
    stream.redrive(stream.letter())
    assert [one.state for one in stream.events] == ["applied", "applied", "dead"]
    assert send(stream, request, BEARER) == (0, 2, 1)
    assert stream.events.count() == 3
    erase(stream.name, "a", "tester", "asked")
    assert b"secret" not in b"".join(stored(stream))


def test_a_redrive_does_not_bring_back_what_was_erased(inbox):
    stream = inbox(LATEST, 'each = "body.typo[]"')
    stream.send({"typo": [event("a", 1), event("b", 1)]})
    stream.store({"events": [event(name, 2, data={"secret": 1}) for name in "ab"] + [event("c", 1)]})
    letter = stream.letter()
    inbox(LATEST, EVENTS, name=stream.name)
    for name in "ab":
        erase(stream.name, name, "tester", "asked")
    letter.refresh_from_db()
    if letter.state == "dead":
        stream.redrive(letter)
    assert b"secret" not in b"".join(stored(stream))
    assert stream.state("c") == {"n": 1}


def test_an_edit_repairs_a_whole_request_or_one_item(inbox):
    stream = inbox(LATEST, EVENTS, 'fields.type = "envelope.kind"')
    stream.store(b'{"events":[{"id":"secret"')
    edits.edit(stream.letter().pk, dumps({"kind": "k", "events": [event("a", 1), {"id": "x"}]}), "tester", "cut off")
    copy = edits.edit(stream.letter().pk, dumps(event("b", 1)), "tester", "no version")
    stream.work()
    assert (stream.state("a"), stream.state("b"), copy.type, stream.reasons()) == ({"n": 1}, {"n": 1}, "k", [])
    assert b"secret" not in b"".join(stored(stream))


def test_the_limits_of_a_request_hold_for_its_items(inbox, post, monkeypatch):
    stream = inbox(LATEST, SNS, 'fields.type = "envelope.Subject"')
    assert post(stream, notification([{}] * 50_001), BEARER).status_code == 413
    monkeypatch.setattr(envelopes, "MAX_BYTES", 5000)
    request = notification([event("a", n) for n in range(1, 20)], Subject="s" * 500)
    assert post(stream, request, BEARER).status_code == 413
    assert not stream.events.exists()
    [kept] = events_of_message(stream.policy, request, {}, None, timezone.now())
    assert (kept.body, "at most" in kept.event.error) == (request, True)


@pytest.mark.parametrize("rest", [{"big": "x" * 20_000}, dict.fromkeys("abcdef", ())], ids=["bytes", "keys"])
def test_a_large_envelope_is_not_kept_with_each_invalid_item(inbox, monkeypatch, rest):
    monkeypatch.setattr(envelopes, "_KEYS_TO_EXTEND", 5)
    stream = inbox(LATEST, EVENTS)
    for account in "aba":
        stream.store(rest | {"account": account, "events": [{"n": 1}]})
    assert [one.payload.headers[ENVELOPE] for one in stream.events] == ["{}"] * 2


def test_a_file_is_opened_by_import_and_rehearsal(inbox):
    stream = inbox(LATEST, SNS, 'fields.type = "envelope.TopicArn"')
    export = {"MessageId": "q1", "ReceiptHandle": "r", "Body": notification(event("c", 1)).decode()}
    raw = b"\n".join([notification([event("a", 1), event("b", 1)]), notification([]), dumps(export)])
    for expected in ("3 accepted, 0 duplicates", "0 accepted, 3 duplicates"):
        (run := Import(stream.policy, list)).run(reader.messages(encoding.in_memory(raw)), "file", "tester")
        assert str(run.counts) == f"{expected}, 0 invalid, 1 with no event"
    sample = samples.from_messages(stream.policy, reader.messages(encoding.in_memory(raw)))
    assert (list(sample.histories), sample.refused) == (["a", "b", "c"], [])
    assert json.loads(sample.histories["b"].events[0].body) == event("b", 1)


@pytest.mark.parametrize("each", ["from_json(body.Message).events[]", "body.events[]"])
def test_sns_into_sqs_is_opened_once(inbox, each):
    stream = inbox(LATEST, f'each = "{each}"')
    message = {"MessageId": "q1", "Body": notification({"events": [event("a", 1), event("b", 1)]}).decode()}
    incoming = records.read(message, "queue", stream.policy.opens_sns)
    arrivals = events_of_message(stream.policy, *incoming, timezone.now())
    assert [(one.event.id, one.event.error) for one in arrivals] == [("a-1", ""), ("b-1", "")]


def test_items_of_a_kafka_message_that_have_no_id_get_one_each(inbox):
    stream = inbox('ordering = "none"', EVENTS)
    plain = {"topic": "t", "partition": 0, "offset": 7, "timestamp": (1, 1700), "key": b"k", "headers": []}
    plain["value"] = b'{"events":[{"n":1},{"n":1}]}'
    message = SimpleNamespace(**{name: lambda value=value: value for name, value in plain.items()})
    for _ in range(2):
        accept.store(stream.policy, messages.read(stream.policy, message, timezone.now(), log_start=0).arrivals)
    assert [one.external_id for one in stream.events] == ["t/0/7@1700#0", "t/0/7@1700#1"]


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ((LATEST, 'each = "events[]"'), "request's body"),
        ((LATEST, 'fields.id = "envelope.id"'), "only the items of each"),
        (("dead_on_arrival = true", EVENTS), "go back as it came"),
        (("dead_on_arrival = true", 'format = "form"'), "go back as it came"),
        ((LATEST, EVENTS, 'fields.version = "offset"'), "share its offset"),
    ],
)
def test_keys_that_cannot_work_are_refused(inbox, lines, error):
    with pytest.raises(Exception, match=error):
        inbox(*lines)
