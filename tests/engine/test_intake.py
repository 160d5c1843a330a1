import gzip
import json

import pytest
from django.db import OperationalError
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from ingest.models import Refusal
from ingest.sources import bodies
from ingest.sources.http import requests
from tests.support.engine import LATEST, TOKEN, event

A, B = (json.dumps(event(name, 1, data={"text": 'é],"{'}), ensure_ascii=False) for name in "ab")
LINES = "application/x-ndjson"


@pytest.fixture
def post(client):
    def post(stream, body, content_type="application/json", authorization=f"Bearer {TOKEN}", slash=""):
        headers = {"Authorization": authorization} if authorization else {}
        return client.generic("POST", f"/in/{stream.name}{slash}", body, content_type, headers=headers)

    return post


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (f"[{A},{B}]".encode(), "application/json"),
        (f"\ufeff [\r\n  {A} ,\r\n  {B},\r\n]\r\n".encode(), "application/json"),
        (f"[{A},{B}]".encode("utf-16"), "application/json"),
        (gzip.compress(f"[{A},{B}]".encode()), "application/json"),
        (f"\ufeff{A}\r\n\r\n \r\n{B}".encode(), LINES),
        (f"{A}\n{B}\n".encode(), "application/x-www-form-urlencoded"),
    ],
    ids=["array", "as-saved", "utf-16", "gzip", "lines", "lines-mislabelled"],
)
def test_every_form_gives_the_same_events(inbox, post, body, content_type):
    stream = inbox(LATEST)
    answer = post(stream, body, content_type, slash="/")
    assert answer.json() == {"accepted": 2, "duplicates": 0, "invalid": 0, "errors": []}
    assert [bytes(one.payload.body) for one in stream.events] == [A.encode(), B.encode()]


@pytest.mark.parametrize(
    "bad",
    [
        b'{"n": NaN}',
        b'{"n": "caf\xe9"}',
        b"[" * 300 + b"]" * 300,
        b'{"n": 1e9999999999999999999}',
    ],
    ids=range(4),
)
@pytest.mark.parametrize(("shape", "content_type"), [(b"[%s, %s, %s]", "application/json"), (b"%s\n%s\n%s", LINES)])
def test_bad_event_spoils_nothing(inbox, post, bad, shape, content_type):
    stream = inbox(LATEST)
    answer = post(stream, shape % (A.encode(), bad, B.encode()), content_type).json()
    assert (answer["accepted"], answer["invalid"], answer["errors"][0]["index"]) == (2, 1, 1)
    assert bytes(stream.letter().payload.body) == bad


@pytest.mark.parametrize(
    ("body", "pieces"),
    [
        (b"[]", []),
        (b"[", [b"["]),
        (b'// exported\r\n{"a": 1}\r\n{"b": 2}', [b"// exported", b'{"a": 1}', b'{"b": 2}']),
        (b'"data":\n{"a": 1}', [b'"data":\n{"a": 1}']),
        (b'{\n"a": 1\n}\n', [b'{\n"a": 1\n}\n']),
        (b'[{"a": 1}, {"b": "cut', [b'{"a": 1}', b'{"b": "cut']),
        (b'[{"a": 1}] [{"b": 2}]', [b'{"a": 1}', b'[{"b": 2}]']),
        (b"\x1f\x8bnot gzip", [b"\x1f\x8bnot gzip"]),
    ],
)
def test_nothing_that_was_sent_is_dropped(body, pieces):
    assert bodies.split(body) == pieces


@seed(1)
@settings(max_examples=300, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text(alphabet='[]{}",:\\ \nx1', max_size=30))
def test_splitting_loses_no_content(text):
    kept = b"".join(bodies.split(text.encode())).decode()
    assert [kept.count(mark) for mark in 'x1"'] == [text.count(mark) for mark in 'x1"']


@pytest.mark.parametrize(
    ("authorization", "detail"),
    [("", "no Authorization"), (f"Basic {TOKEN}", "does not start with Bearer"), ("Bearer é", "are wrong")],
)
def test_strangers_are_refused_and_the_refusals_counted(inbox, post, wait, authorization, detail):
    stream = inbox(LATEST)
    for _ in range(3):
        answer = post(stream, A, authorization=authorization)
    assert (answer.status_code, answer.json()["outcome"], stream.events.count()) == (401, "auth_failed", 0)
    refusal = Refusal.objects.get()
    assert (refusal.stream, refusal.count) == (stream.name, 3)
    assert detail in refusal.cause


def test_basic_and_rotating_secrets(inbox, post, monkeypatch):
    monkeypatch.setenv("OLD", "user:old")
    (inbox.folder / "new").write_text("\ufeffuser:new\r\n")
    stream = inbox(LATEST, 'verify = { scheme = "basic", secret_env = ["OLD"], secret_file = "new" }')
    given = ["Basic dXNlcjpvbGQ=", "basic dXNlcjpuZXc=", "Basic dXNlcjo=", "Basic user:old"]
    assert [post(stream, A, authorization=one).status_code for one in given] == [200, 200, 401, 401]


def test_unknown_streams_share_one_record(inbox, client, wait):
    inbox(LATEST)
    for name in ("one", "two", "%00"):
        answer = client.post(f"/in/{name}", A, "application/json")
    assert (answer.status_code, answer.json()["outcome"]) == (404, "destination_not_found")
    assert list(Refusal.objects.values_list("stream", "count")) == [("", 3)]


@pytest.mark.parametrize(
    "body",
    [lambda: gzip.compress(b" " * ((32 << 20) + 1), 1), lambda: b" " * ((32 << 20) + 1), lambda: b"{}\n" * 50_001],
    ids=["decompressed", "plain", "events"],
)
def test_too_large_stores_nothing(inbox, post, body):
    stream = inbox(LATEST)
    answer = post(stream, body(), LINES)
    assert (answer.status_code, answer.json()["outcome"], stream.events.count()) == (413, "too_large", 0)


def test_backlog_above_the_limit_is_rate_limited(inbox, post):
    stream = inbox(LATEST, "max_backlog = 1")
    post(stream, f"[{A},{B}]")
    answer = post(stream, A)
    assert (answer.status_code, answer.json()["outcome"], answer["Retry-After"]) == (429, "rate_limited", "5")
    stream.work()
    assert post(stream, A).status_code == 200


def test_database_error_is_never_acknowledged(inbox, post, monkeypatch):
    def away(*_):
        raise OperationalError("connection lost")

    monkeypatch.setattr(requests, "store", away)
    answer = post(inbox(LATEST), A)
    assert (answer.status_code, answer["Retry-After"]) == (503, "5")
