"""Bodies that come slowly, in chunks or only in part."""

import asyncio
import http.client
import json
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from ingest.sources.http import uploads
from tests.support.engine import event
from tests.support.service import API_TOKEN, TOKEN, VERIFY, Service, eventually

STREAMS = f"""
[streams.plans]
ordering = "latest"
{VERIFY}
[streams.signed]
preset = "github"
verify.secret_env = "TEST_TOKEN"
"""


@pytest.fixture(scope="module")
def service(throwaway_servers, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("uploads"), STREAMS, env={"REDIS_URL": "none"}) as service:
        yield service


def begin(service, path, headers, start):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=60)
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", *(f"{name}: {value}" for name, value in headers.items())]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + start)
    return connection


def test_stalled_uploads_hold_up_no_other_request(service):
    strangers = {"X-Hub-Signature-256": "sha256=00", "Cookie": f"inorder_csrf={'a' * 32}", "Content-Length": 1000}
    form = strangers | {"Content-Type": "application/x-www-form-urlencoded"}
    with ExitStack() as stalled:
        for path in ["/in/signed", "/sign-in"] * 40:
            stalled.enter_context(begin(service, path, form, b"a="))
        assert service.request("GET", "/readyz").status == 200
        assert service.send("plans", event("small", 1))["accepted"] == 1
        assert service.send("plans", event("large", 1, data={"pad": " " * 200_000}))["accepted"] == 1


@pytest.mark.parametrize(
    ("framing", "start"),
    [({"Content-Length": 1000}, b""), ({"Transfer-Encoding": "chunked"}, b"3e8\r\n")],
    ids=["announced", "chunked"],
)
def test_nothing_is_stored_of_a_body_that_is_cut_off(service, framing, start):
    def refused():
        return sum(one["count"] for one in service.api("refusals").json["items"] if one["stream"] == "plans")

    before, lines = refused(), json.dumps(event("cut", 1)).encode() + b'\n{"id": "cut-2", "aggr'
    begin(service, "/in/plans", framing | {"Authorization": f"Bearer {TOKEN}"}, start + lines).close()
    eventually(refused, before + 1)
    assert (service.api("events?stream=plans&aggregate_id=cut").json["items"], service.counts("plans")["dead"]) == (
        [],
        0,
    )


def test_header_that_only_looks_like_the_length_is_passed_over(service):
    assert service.post("plans", event("odd", 1), {"Content_Length": "x"}).status == 200


def test_api_call_may_come_in_chunks(service):
    with closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)) as connection:
        parts = iter([b'{"note": "in ', b'chunks"}'])
        connection.request("POST", "/api/streams/signed/pause", parts, {"Authorization": f"Bearer {API_TOKEN}"})
        assert connection.getresponse().status == 200
    assert service.api("audit?stream=signed").json["items"][0]["note"] == "in chunks"


def test_request_that_postgresql_refuses_fails_alone(service):
    with psycopg.connect(service.env["DATABASE_URL"]) as database:
        database.execute("ALTER TABLE ingest_event ADD CHECK (aggregate_id <> 'refused')")
    names = [name for number in range(20) for name in ("refused", f"fine{number}")]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda name: service.post("plans", event(name, 1)).status, names)) == [500, 200] * 20


def fill(upload, size):
    asyncio.run(upload.fill(lambda deadline: asyncio.sleep(0, (bytes(size), False)), 1 << 30))


def test_body_that_outgrows_the_memory_stays_whole():
    parts = [bytes([number]) * 50_000 for number in range(5)]
    remaining = iter((part, part is not parts[-1]) for part in parts)
    with uploads.Upload() as upload:
        asyncio.run(upload.fill(lambda deadline: asyncio.sleep(0, next(remaining)), 1 << 30))
        assert (upload.size, upload.file.read()) == (250_000, b"".join(parts))


def test_body_that_cannot_be_kept_is_asked_for_again(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with uploads.Upload() as upload, pytest.raises(uploads.Crowded, match="TMPDIR: No such file"):
        fill(upload, 200_000)


def test_process_holds_only_so_much_and_large_bodies_crowd_out_no_small_one(monkeypatch):
    monkeypatch.setattr(uploads, "MOST_IN_FILES", 300_000)
    monkeypatch.setattr(uploads, "MOST_REQUESTS", 3)
    for _ in range(2):
        with uploads.Upload() as large, uploads.Upload() as another, uploads.Upload() as small:
            fill(large, 300_000)
            with pytest.raises(uploads.Crowded):
                fill(another, 200_000)
            fill(small, 1000)
            with pytest.raises(uploads.Crowded), uploads.Upload():
                pass


def test_each_thread_leaves_a_server_that_has_turned_read_only(service):
    large = [event("failover", 1, data={"pad": " " * 200_000})]

    def turn(setting):
        service._administer(f"ALTER DATABASE {service.database} SET default_transaction_read_only = {setting}")

    turn("on")
    try:
        service._administer(
            f"SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE datname = '{service.database}'"
        )
        assert {service.post("plans", large).status for _ in range(20)} == {503}
    finally:
        turn("off")
    assert {service.post("plans", large).status for _ in range(20)} == {200}
