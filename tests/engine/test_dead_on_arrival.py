import gzip
import json

import pytest
from django.utils import timezone

from ingest.erasure import erasures
from ingest.inbox.dead_on_arrival import NO_ERROR
from ingest.inbox.reader import read_message
from ingest.models import Cause, Payload
from ingest.retention import streams
from ingest.sources import direct
from ingest.store import causes
from ingest.streams import ConfigError
from ingest.values.originals import Original
from tests.support import replays
from tests.support.dead_letters import DEAD, ORIGINAL, from_queue, take, x_death
from tests.support.engine import LATEST, TOKEN

FRAME = b"\0\0\0\0\x07"
BODIES = {
    b'{"order": 7}': {"order": 7},
    b"[1, 2]": [1, 2],
    b"null": None,
    b'"\\u0000"': "\ufffd",
    b'[{"cut": "of': '[{"cut": "of',
    b"<order>\n<id>7</id>\n</order>": "<order>\n<id>7</id>\n</order>",
    b"": "",
    b"\xff\x00": "base64:/wA=",
    b"\xef\xbb\xbf{}": {},
    FRAME + b'{"order": 8}': {"order": 8},
    FRAME + b"\x32": "base64:AAAAAAcy",
}


@pytest.mark.parametrize("way_in", ["queue", "http"])
def test_any_body_waits_as_it_came_and_is_sent_only_by_a_redrive(inbox, receiver, client, way_in):
    stream = inbox(DEAD, 'fields = { aggregate_id = "body.order", version = "length(body.nothing)" }')
    inbox.configure("destinations.back", receiver.table(stream.name, "concurrency = 1"))
    for body in BODIES:
        if way_in == "queue":
            take(stream, from_queue(body))
        else:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            answer = client.generic("POST", f"/in/{stream.name}", body, "text/plain", headers=headers)
            assert answer.json()["accepted"] == 1
    stream.work()
    assert [bytes(one.payload.body) for one in stream.events] == list(BODIES)
    assert (stream.reasons(), stream.deliveries.count()) == (["dead_on_arrival"] * len(BODIES), 0)

    for letter in stream.events:
        stream.redrive(letter)
        stream.deliver()
    assert [request.message["event"]["data"] for request in receiver.requests] == list(BODIES.values())
    assert stream.counts("dead", "applied") == (0, len(BODIES))


def test_a_request_is_split_only_if_it_is_json_lines(inbox):
    stream = inbox(DEAD)
    for body, headers in [
        (b'[{"a": 1}, {"a": 1}]', {}),
        (b'[{"a": 1}, 2]', {}),
        (b"1\n2\n", {"content-type": "application/x-ndjson"}),
        (gzip.compress(b"packed"), {"content-encoding": "gzip"}),
    ]:
        direct.store(stream.name, body, headers)
    kept = [bytes(one.payload.body) for one in stream.events]
    assert kept == [b'[{"a": 1}, {"a": 1}]', b'[{"a": 1}, 2]', b"1", b"2", b"packed"]
    assert "content-encoding" not in stream.events.last().payload.headers


def test_the_streams_fields_say_why_where_and_when_and_the_brokers_headers_fill_in(inbox):
    stream = inbox(DEAD, 'fields = { error = "body.why", trace = "body.at", origin = "body.q", died_at = "body.t" }')
    own = {"why": "Full\0" + "!" * 5000, "at": ["one", "two"], "q": "billing", "t": "2024-05-01T10:00:00Z"}
    take(stream, from_queue(json.dumps(own).encode(), x_death()), from_queue(b'{"q": [], "t": "soon"}', x_death()))
    take(stream, from_queue(b"bare"))
    named, usual, bare = stream.events
    assert named.error.startswith("Full") and len(named.error) < 1100
    assert named.attempts.get().trace == "one\ntwo"
    assert (named.payload.headers[":origin"], named.payload.headers[":died-at"][:16]) == ("billing", "2024-05-01T10:00")
    assert "rejected" in usual.error
    assert (usual.payload.headers[":origin"], usual.payload.headers[":died-at"][:4]) == ("orders", "2023")
    assert bare.error == NO_ERROR and ":origin" not in bare.payload.headers


def test_letters_are_grouped_by_their_errors(inbox):
    stream = inbox(DEAD)
    errors = ["No order 17", "No order 94", "The card was declined"]
    take(stream, *(from_queue(b"", {"x-exception-message": one, "x-exception-stacktrace": "at"}) for one in errors))
    causes.file()
    assert sorted(Cause.objects.filter(stream=stream.name).values_list("count", flat=True)) == [1, 2]


M7, AGAIN = {":message-id": "m7"}, {":redelivered": "true"}


@pytest.mark.parametrize(
    ("first", "second", "letters"),
    [
        (x_death(), x_death(), 2),
        (M7 | x_death(), M7 | x_death() | AGAIN, 1),
        (M7, M7 | AGAIN, 1),
        (M7 | x_death("orders"), M7 | x_death("billing"), 2),
        (M7 | x_death(), M7 | x_death(time=1_700_000_001), 2),
        (M7 | x_death(), M7 | x_death() | {"inorder-redrive": "of another inbox"}, 2),
        (M7 | {":position": "m7"}, M7 | {":position": "m7"}, 1),
        ({":offset": "1", ":position": "t/0/1"}, {":offset": "1", ":position": "t/0/1"}, 1),
        (M7 | {":offset": "1", ":position": "t/0/1"}, M7 | {":offset": "2", ":position": "t/0/2"}, 2),
    ],
)
def test_each_death_is_one_letter_with_a_key_of_its_own(inbox, first, second, letters):
    stream = inbox(DEAD)
    for headers in (first, second):
        take(stream, from_queue(b'{"id": "order-7"}', headers))
    assert stream.counts("dead", "duplicates") == (letters, 2 - letters)
    for letter in stream.events:
        stream.redrive(letter)
    assert stream.counts("applied") == (letters,)
    assert len({bytes(one.idempotency_key) for one in stream.events}) == letters


@pytest.mark.parametrize("settle", ["redrive", "discard"])
def test_a_death_that_looks_like_a_settled_one_gets_its_own_letter(inbox, settle):
    stream = inbox(DEAD)
    for settled in range(3):
        take(stream, from_queue(b"7", M7 | x_death()))
        take(stream, from_queue(b"7", M7 | x_death() | AGAIN), from_queue(b"7", M7 | x_death()))
        assert stream.events.count() == settled + 1
        getattr(stream, settle)(stream.letter())


def test_messages_that_the_broker_tells_apart_stay_apart_under_one_id(inbox):
    stream = inbox(DEAD, 'fields = { id = "body.id" }')
    take(stream, *(from_queue(b'{"id": 1}', x_death() | {":message-id": id}) for id in ("m1", "m2")))
    assert list(stream.events.values_list("external_id", flat=True)) == ["1", "1"]


def test_only_a_redelivery_that_no_id_explains_is_marked(inbox):
    stream = inbox(DEAD, 'fields = { id = "body.id" }')
    take(stream, from_queue(b"{}", AGAIN), from_queue(b"{}", AGAIN | M7), from_queue(b'{"id": 1}', AGAIN))
    assert [":redelivered" in one.payload.headers for one in stream.events] == [True, False, False]


def test_a_payload_that_an_export_cut_off_cannot_be_redriven(inbox):
    stream = inbox(DEAD)
    take(stream, from_queue(b"<ord", {":problem": "cut off"}))
    stream.redrive(stream.letter())
    assert (stream.reasons(), stream.letter().error) == (["validation_failed"], "cut off")


def test_invalid_letters_from_before_can_be_redriven_once_the_stream_is_dead_on_arrival(inbox):
    stream = inbox('ordering = "none"')
    stream.store(b"<one/>", b"<two/>")
    inbox(DEAD, name=stream.name)
    for letter in stream.events:
        stream.redrive(letter)
    assert stream.counts("dead", "applied") == (0, 2)


def test_a_mask_may_cover_the_whole_body_and_then_no_field_is_read_from_it(inbox):
    stream = inbox(DEAD, 'mask = ["body"]')
    take(stream, from_queue(b'{"type": "secret", "version": 1}', {":key": "k"}))
    assert list(stream.events.values_list("aggregate_id", "type", "version")) == [("k", "", None)]


def test_an_erasure_takes_the_original_and_the_trace_and_keeps_later_ones_out(inbox):
    stream = inbox(DEAD)
    headers = {":key": "ann", "x-exception-message": "No card for ann", "x-exception-stacktrace": "at ann"}
    take(stream, from_queue(b"ann", headers))
    assert Original.decode(bytes(stream.letter().payload.original)) == ORIGINAL
    erasures.erase(stream.name, "ann", "tester", "asked")
    take(stream, from_queue(b"ann again", headers))
    for one in stream.events:
        assert (one.reason, one.payload.original, bytes(one.payload.body)) == ("erased", None, b"")
        assert "ann" not in str([one.error, one.payload.headers, *one.attempts.values_list("detail", "trace")])
    assert stream.events.count() == 2


def test_retention_takes_only_settled_letters_and_their_ids_stay_known(inbox, prune):
    stream = inbox(DEAD, 'keep_for = "1d"')
    take(stream, from_queue(b"7", M7 | x_death()), from_queue(b"8"))
    stream.redrive(stream.event("m7"))
    prune(4)
    take(stream, from_queue(b"7", M7 | x_death() | AGAIN))
    assert [bytes(one.body) for one in Payload.objects.filter(stream=stream.name)] == [b"8"]


def test_a_removed_stream_leaves_no_original(inbox):
    stream = inbox(DEAD)
    take(stream, from_queue(b"7"))
    inbox.tables.clear()
    inbox(LATEST)
    streams.begin(stream.name, "tester", "done with it")
    list(streams.delete_rows(stream.name))
    assert not Payload.objects.filter(stream=stream.name).exists()


def test_a_replay_under_other_fields_reads_any_body_and_leaves_the_letters_alone(inbox):
    stream = inbox(DEAD)
    take(stream, from_queue(b"<order/>"), from_queue(b'{"order": 7}'), from_queue(b"\xff"))
    for letter in stream.events[:2]:
        stream.redrive(letter)
    inbox(DEAD, 'fields = { aggregate_id = "body.order" }', name=stream.name)
    done = replays.replay(stream)
    assert (done.failed, replays.promote(done).status) == (0, "promoted")
    stream.work()
    assert (stream.counts("applied"), stream.reasons()) == ((2,), ["dead_on_arrival"])


@pytest.mark.parametrize(
    ("lines", "key"),
    [
        (f'{DEAD}\nordering = "sequence"', "ordering"),
        (f'{DEAD}\npreset = "stripe"', "preset"),
        (f'{DEAD}\nprojector = "replace"', "projector"),
        (f'{DEAD}\nmode = "observe"', "mode"),
        (f"{DEAD}\nmax_backlog = 5", "max_backlog"),
        (f'{LATEST}\nfields = {{ error = "body.why" }}', "fields.error"),
    ],
)
def test_a_key_that_cannot_work_is_named(inbox, lines, key):
    with pytest.raises(ConfigError, match=f"{key}: .*dead_on_arrival"):
        inbox(lines)


def test_the_origin_cannot_be_read_from_under_a_mask(inbox):
    with pytest.raises(ConfigError, match="covers origin"):
        inbox(DEAD, 'mask = ["body.q"]', 'fields = { origin = "body.q" }')


def test_an_ordinary_stream_stores_none_of_the_new_keys_and_no_original(inbox):
    policy = inbox(LATEST).policy
    dumped = policy.model_dump(mode="json")
    assert {"dead_on_arrival", "error", "trace", "origin", "died_at"}.isdisjoint([*dumped, *dumped["fields"]])
    assert read_message(policy, *from_queue(b"{}"), ORIGINAL, timezone.now()).original is None
