"""Runs Django's site, which is WSGI, on a thread, and only once the whole request has come."""

import asyncio
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any
from urllib.parse import unquote_to_bytes

from consoleapp.access import sizes
from ingest.sources.http import requests
from ingest.sources.http.asgi import Scope, Send, headers_of, respond
from ingest.sources.http.uploads import Crowded, Incomplete, Receive, Upload

# All text is UTF-8. Django would read the form and the address in any charset that a caller names, even "hex".
_NEEDLESS_PARAMETER = re.compile(r";(?!\s*boundary=)[^;]*", re.IGNORECASE)


class Bridge:
    def __init__(self, site: Callable[..., Any]) -> None:
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop, environ = asyncio.get_running_loop(), _environ(scope)
        try:
            with Upload() as environ["wsgi.input"]:
                await _receive_body(environ, receive)
                reply = _Reply(loop, send)
                await loop.run_in_executor(None, reply.make, self._site, environ)
                await reply.flush()
        except Incomplete as error:
            await respond(send, requests.problem(408, "incomplete", str(error)))
        except Crowded as error:
            await respond(send, requests.to_crowding(error))


class _Reply:
    """Made on one thread from start to end, since that thread's database connection is part of it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, send: Send) -> None:
        self._loop, self._send = loop, send
        self._unsent: list[dict[str, Any]] = []

    def make(self, site: Callable[..., Any], environ: dict[str, Any]) -> None:
        with closing(site(environ, self._start)) as response:
            if response.streaming:
                self._stream(response)
            self._unsent.append({"type": "http.response.body", "body": b"" if response.streaming else response.content})

    async def flush(self) -> None:
        while self._unsent:
            await self._send(self._unsent.pop(0))

    def _start(self, status: str, headers: list[tuple[str, str]]) -> None:
        encoded = [(name.encode(), value.strip().encode("latin-1")) for name, value in headers]
        self._unsent.append({"type": "http.response.start", "status": int(status[:3]), "headers": encoded})

    def _stream(self, parts: Iterable[bytes]) -> None:
        for part in parts:
            self._unsent.append({"type": "http.response.body", "body": part, "more_body": True})
            asyncio.run_coroutine_threadsafe(self.flush(), self._loop).result()


async def _receive_body(environ: dict[str, Any], receive: Receive) -> None:
    """One that is too large is not read to its end, and the site refuses it for its length."""
    if environ["REQUEST_METHOD"] in ("GET", "HEAD"):
        return
    most = sizes.most_for(environ["PATH_INFO"])
    if int(environ.get("CONTENT_LENGTH") or 0) <= most:
        await environ["wsgi.input"].fill(receive, most)
        environ["CONTENT_LENGTH"] = str(environ["wsgi.input"].size)
        environ.pop("HTTP_TRANSFER_ENCODING", None)


def _environ(scope: Scope) -> dict[str, Any]:
    # X_Forwarded_Proto would pass for the X-Forwarded-Proto that a trusted proxy sets.
    headers = {name: value for name, value in headers_of(scope).items() if "_" not in name}
    return {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()} | {
        "CONTENT_LENGTH": headers.get("content-length", ""),
        "CONTENT_TYPE": _NEEDLESS_PARAMETER.sub("", headers.get("content-type", "")),
        # Django would unescape it, and ask PostgreSQL for a session whose key holds NUL.
        "HTTP_COOKIE": headers.get("cookie", "").replace(r"\000", "?"),
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "REMOTE_ADDR": scope["client"][0],
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "wsgi.url_scheme": scope["scheme"],
    }
