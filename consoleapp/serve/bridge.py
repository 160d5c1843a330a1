"""Runs Django's site, which is WSGI, on a thread, and only once the whole request has come."""

import asyncio
import re
from collections.abc import Callable
from contextlib import closing
from typing import Any
from urllib.parse import unquote_to_bytes

from consoleapp.access import sizes
from ingest.sources.http import requests
from ingest.sources.http.exchange import Exchange
from ingest.sources.http.uploads import Crowded, Incomplete, Upload

# All text is UTF-8. Django would read the form and the address in any charset that a caller names, even "hex".
_NEEDLESS_PARAMETER = re.compile(r";(?!\s*boundary=)[^;]*", re.IGNORECASE)


class Bridge:
    def __init__(self, site: Callable[..., Any]) -> None:
        self._site = site

    async def __call__(self, exchange: Exchange) -> None:
        loop, environ = asyncio.get_running_loop(), _environ(exchange)
        try:
            with Upload() as upload:
                await _receive_body(environ, upload, exchange)
                environ["wsgi.input"], reply = upload.file, _Reply(loop, exchange)
                await loop.run_in_executor(None, reply.make, self._site, environ)
                await reply.finish()
        except Incomplete as error:
            await exchange.respond(*requests.problem(408, "incomplete", str(error)))
        except Crowded as error:
            await exchange.respond(*requests.to_crowding(error))


class _Reply:
    """Made on one thread from start to end, since that thread's database connection is part of it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, exchange: Exchange) -> None:
        self._loop, self._exchange = loop, exchange
        self._body, self._has_begun = b"", False

    def make(self, site: Callable[..., Any], environ: dict[str, Any]) -> None:
        with closing(site(environ, self._start)) as response:
            if response.streaming:
                for part in response:
                    asyncio.run_coroutine_threadsafe(self._write(part), self._loop).result()
            else:
                self._body = response.content

    async def finish(self) -> None:
        if self._has_begun:
            await self._exchange.end()
        else:
            await self._exchange.respond(self._status, self._headers, self._body)

    def _start(self, status: str, headers: list[tuple[str, str]]) -> None:
        self._status, self._headers = int(status[:3]), [(name, value.strip()) for name, value in headers]

    async def _write(self, part: bytes) -> None:
        if not self._has_begun:
            self._has_begun = True
            await self._exchange.begin(self._status, self._headers)
        await self._exchange.write(part)


async def _receive_body(environ: dict[str, Any], upload: Upload, exchange: Exchange) -> None:
    """One that is too large is not read to its end, and the site refuses it for its length."""
    if environ["REQUEST_METHOD"] in ("GET", "HEAD"):
        return
    most = sizes.most_for(environ["PATH_INFO"])
    if int(environ.get("CONTENT_LENGTH") or 0) <= most:
        await upload.fill(exchange.receive, most)
        environ["CONTENT_LENGTH"] = str(upload.size)
        environ.pop("HTTP_TRANSFER_ENCODING", None)


def _environ(exchange: Exchange) -> dict[str, Any]:
    if not (client := exchange.transport.get_extra_info("peername")):
        raise ConnectionResetError
    server = exchange.transport.get_extra_info("sockname")
    # X_Forwarded_Proto would pass for the X-Forwarded-Proto that a trusted proxy sets.
    headers = {name: value for name, value in exchange.headers.items() if "_" not in name}
    return {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()} | {
        "CONTENT_LENGTH": headers.get("content-length", ""),
        "CONTENT_TYPE": _NEEDLESS_PARAMETER.sub("", headers.get("content-type", "")),
        # Django would unescape it, and ask PostgreSQL for a session whose key holds NUL.
        "HTTP_COOKIE": headers.get("cookie", "").replace(r"\000", "?"),
        "REQUEST_METHOD": exchange.method,
        "PATH_INFO": unquote_to_bytes(exchange.raw_path.encode("latin-1")).decode("latin-1"),
        "QUERY_STRING": exchange.query,
        "REMOTE_ADDR": client[0],
        "SERVER_NAME": server[0],
        "SERVER_PORT": str(server[1]),
        "wsgi.url_scheme": "http",
    }
