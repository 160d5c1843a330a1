"""One request to Inorder's own web server and its response. A client may keep neither waiting for long."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from urllib.parse import unquote

from aiohttp import HttpVersion11, web

from ingest.sources.http.uploads import Incomplete

Headers = Mapping[str, str] | Iterable[tuple[str, str]]

# A client that stops reading loses its connection after this long, which frees the thread of a download.
UNREAD_SECONDS = 120
# A write waits for the client only once 64 KiB are unsent.
_NEVER_WAITS_BYTES = 1 << 10


class Exchange:
    """What sends raises ConnectionError once the client has gone."""

    response: web.StreamResponse

    def __init__(self, request: web.BaseRequest, is_last: Callable[[], bool]) -> None:
        if (transport := request.transport) is None:
            raise ConnectionResetError
        self._request, self.transport, self._is_last = request, transport, is_last
        self._has_waited = False
        self.method, url = request.method, request.rel_url
        # As they were sent, in Latin-1 like the headers.
        self.raw_path, self.query = _as_sent(url.raw_path), _as_sent(url.raw_query_string)
        self.path = unquote(self.raw_path.encode("latin-1"))
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in request.raw_headers:
            name, value = raw_name.lower().decode("latin-1"), raw_value.rstrip(b" \t").decode("latin-1")
            if name in self.headers:
                value = self.headers[name] + ("; " if name == "cookie" else ",") + value
            self.headers[name] = value

    async def receive(self, deadline: float) -> tuple[bytes, bool]:
        """A part of the body, and whether more follows. The deadline is on the loop's clock."""
        content = self._request.content
        try:
            if content.is_eof():
                return content.read_nowait(), False
            self._invite_body()
            async with asyncio.timeout_at(deadline):
                return await content.readany(), not content.at_eof()
        except (OSError, web.RequestPayloadError):
            raise Incomplete from None

    def _invite_body(self) -> None:
        expects = not self._has_waited and self.headers.get("expect", "").lower() == "100-continue"
        if expects and self._request.version == HttpVersion11 and not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._has_waited = True

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        self._set(web.Response(status=status, headers=headers, body=body))
        # The server itself sends what cannot have to wait, which spares each acknowledgement a timer.
        if len(body) > _NEVER_WAITS_BYTES or self.transport.get_write_buffer_size():
            await self._send(self.response.prepare(self._request))
            await self.end()

    async def begin(self, status: int, headers: Headers) -> None:
        """A response whose body comes in parts, by `write` and then `end`."""
        self._set(web.StreamResponse(status=status, headers=headers))
        await self._send(self.response.prepare(self._request))

    async def write(self, part: bytes) -> None:
        if self.method != "HEAD":
            await self._send(self.response.write(part))

    async def end(self) -> None:
        await self._send(self.response.write_eof())

    def _set(self, response: web.StreamResponse) -> None:
        self.response = response
        response.headers["Server"] = "Inorder"
        # The rest of an unread body would come before the client's next request.
        if self._is_last() or not self._request.content.is_eof():
            response.force_close()

    async def _send(self, writing: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(UNREAD_SECONDS):
                await writing
        except TimeoutError:
            self.transport.abort()  # `close` would wait for the client to read
            raise ConnectionResetError from None


def _as_sent(text: str) -> str:
    return text.encode(errors="surrogateescape").decode("latin-1")
