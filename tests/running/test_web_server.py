"""The HTTP server by itself, over real connections, with small applications in place of Inorder's."""

import asyncio
import gzip
import itertools
import socket
import threading
from contextlib import asynccontextmanager

import pytest
import uvloop
from django.http import HttpResponse, StreamingHttpResponse

from consoleapp.serve import web
from consoleapp.serve.bridge import Bridge
from ingest.sources.http import exchange, uploads
from ingest.sources.http.uploads import Upload

POST = b"POST / HTTP/1.1\r\nHost: localhost\r\n"
GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def echo(request):
    with Upload() as upload:
        await upload.fill(request.receive, 1000)
        await request.respond(200, {}, upload.file.read())


def download(parts):
    def site(environ, start_response):
        start_response("200 OK", [])
        return StreamingHttpResponse(parts)

    return Bridge(site)


@asynccontextmanager
async def connected(application):
    listener, stop = socket.create_server(("127.0.0.1", 0)), asyncio.Event()
    address = listener.getsockname()
    serving = asyncio.create_task(web.WebServer(application).serve(listener, stop))
    async with asyncio.timeout(60):
        reader, writer = await asyncio.open_connection(*address)
        try:
            yield reader, writer, stop
        finally:
            writer.close()
            stop.set()
            await serving


def answer_to(request, application=echo):
    """All that the server sends before it closes the connection."""

    async def talk():
        async with connected(application) as (reader, writer, _):
            writer.write(request)
            return await reader.read()

    return uvloop.run(talk())


@pytest.mark.parametrize("start", [b"", POST], ids=["silent", "headers unfinished"])
def test_connection_that_brings_no_request_is_closed(monkeypatch, start):
    monkeypatch.setattr(web, "IDLE_SECONDS", 0.05)
    assert answer_to(start) == b""


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (b"Connection: Upgrade, HTTP2-Settings, close\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n", b"as Java sends it"),
        (b"Connection: close\r\nContent-Encoding: gzip\r\n", gzip.compress(b"signed as it is")),
        (b"Connection: close\r\nCookie: " + b"a" * 30_000 + b"\r\n", b"after a long header"),
    ],
    ids=["h2c", "gzip", "long header"],
)
def test_body_arrives_as_it_was_sent(headers, body):
    answer = answer_to(POST + headers + b"Content-Length: %d\r\n\r\n" % len(body) + body)
    assert answer.partition(b"\r\n\r\n")[2] == body


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (b"Content-Length: hunter2\r\n\r\n", "BadHttpMessage"),
        (b"Cookie: " + b"hunter2" * 10_000, "LineTooLong"),
        (b"Content-Type: hunter2\r\n" * 2 + b"\r\n", "Duplicate 'Content-Type' header"),
    ],
    ids=["length", "long header", "repeated header"],
)
def test_malformed_request_is_refused_and_logged_without_its_text(caplog, rest, cause):
    assert answer_to(POST + rest).split()[1] == b"400"
    [record] = caplog.records
    assert cause in record.getMessage()
    assert "hunter2" not in caplog.text


def test_malformed_requests_of_one_cause_share_a_log_line(caplog):
    async def talk():
        async with connected(echo) as (_, first, _):
            for name in (b"User-Agent", b"user-agent", b"Content-Type"):
                reader, writer = await asyncio.open_connection(*first.get_extra_info("peername"))
                writer.write(POST + (name + b": a\r\n") * 2 + b"\r\n")
                await reader.read()
                writer.close()

    uvloop.run(talk())
    assert [record.args for record in caplog.records] == [
        ("Duplicate 'User-Agent' header",),
        ("Duplicate 'Content-Type' header",),
    ]


def test_body_that_stalls_is_given_up_however_much_of_it_came_quickly(monkeypatch):
    async def impatient(request):
        with Upload() as upload, pytest.raises(uploads.Incomplete):
            await upload.fill(request.receive, 1 << 30)
        await request.respond(408, {}, b"")

    async def talk():
        async with connected(impatient) as (reader, writer, _):
            writer.write(POST + b"Content-Length: 99999999\r\n\r\n" + bytes(16 << 20))
            return await reader.readline()

    monkeypatch.setattr(uploads, "PATIENCE_SECONDS", 0.2)
    assert uvloop.run(talk()).split()[1] == b"408"


def test_request_under_way_outlasts_the_drain(monkeypatch):
    monkeypatch.setattr(web, "DRAIN_SECONDS", 0)

    async def talk():
        async with connected(echo) as (reader, writer, stop):
            writer.write(POST + b"Expect: 100-continue\r\nContent-Length: 4\r\n\r\n")
            assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
            stop.set()
            await asyncio.sleep(0.2)
            writer.write(b"late")
            return await reader.read()

    answer = uvloop.run(talk())
    assert b"Connection: close" in answer and answer.endswith(b"\r\n\r\nlate")


@pytest.mark.parametrize("hangs_up", [True, False], ids=["hangs up", "stops reading"])
def test_download_ends_without_its_client(caplog, monkeypatch, hangs_up):
    monkeypatch.setattr(exchange, "UNREAD_SECONDS", 120 if hangs_up else 0.2)
    ended = threading.Event()

    def endless():
        try:
            yield from itertools.repeat(b"row" * 1000)
        finally:
            ended.set()

    async def abandon():
        async with connected(download(endless())) as (reader, writer, _):
            writer.write(GET)
            await reader.readuntil(b"row")
            if hangs_up:
                writer.close()
            assert await asyncio.to_thread(ended.wait, 30)

    uvloop.run(abandon())
    assert caplog.records == []


def test_download_that_fails_is_broken_off_and_its_error_is_not_quoted(caplog):
    def failing(secret="a payload"):
        yield b"row"
        raise ValueError(secret.upper())

    assert answer_to(GET, download(failing())).endswith(b"3\r\nrow\r\n")
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    assert "A PAYLOAD" not in caplog.text


def test_head_of_a_download_has_no_body():
    request = b"HEAD / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    assert answer_to(request, download([b"row"])).partition(b"\r\n\r\n")[2] == b""


@pytest.mark.parametrize("response", [HttpResponse(b"page"), StreamingHttpResponse([b"row"])], ids=["page", "download"])
def test_each_cookie_has_a_header_of_its_own(response):
    def site(environ, start_response):
        start_response("200 OK", [("Set-Cookie", " a=1"), ("Set-Cookie", " b=2")])
        return response

    answer = answer_to(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", Bridge(site))
    assert b"Set-Cookie: a=1\r\nSet-Cookie: b=2\r\n" in answer
