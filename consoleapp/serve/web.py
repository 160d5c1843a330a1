"""One web process: aiohttp's HTTP server, on a listening socket that it inherits from the supervisor.

The socket outlives the process, so during a reload a new connection waits in it until a successor accepts it.
"""

import asyncio
import contextlib
import logging
import os
import re
import select
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvloop
from aiohttp import web
from aiohttp.http import HttpProcessingError

from consoleapp.serve.address import BACKLOG
from ingest.sources.http.exchange import Exchange
from ingest.values import safe_errors

logger = logging.getLogger("consoleapp.serve.web")

THREADS = 8
# Longer than load balancers keep a connection by default, or they would send requests into one that is closing.
IDLE_SECONDS = 75
# How long an open connection may still bring a request, and how long the last requests may then take.
DRAIN_SECONDS = 3
FINISH_SECONDS = 10
# For the request line, and for each header. A browser sends the cookies of every site on localhost in one header.
LONGEST_LINE = 64 << 10
_SECONDS_BETWEEN_WARNINGS = 60
# aiohttp's other messages quote the request, which can hold a secret or a payload.
_SAFE_MESSAGE = re.compile(r"(Duplicate|Missing) '[A-Za-z-]+' header")


class MalformedRequests(logging.Handler):
    """Turns aiohttp's tracebacks into a line a minute for each cause. Such a request never reaches the console."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._quiet_until: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if not isinstance(error, HttpProcessingError):
            return  # `WebServer` logs the failures that are Inorder's
        safe = _SAFE_MESSAGE.match(error.message)
        cause, now = safe[0] if safe else type(error).__name__, time.monotonic()
        if now >= self._quiet_until.get(cause.lower(), now):
            self._quiet_until[cause.lower()] = now + _SECONDS_BETWEEN_WARNINGS
            logger.warning("A request was refused with 400, because it is not valid HTTP: %s.", cause)


class WebServer:
    def __init__(self, application: Callable[[Exchange], Awaitable[None]]) -> None:
        self._application = application
        self._is_draining = False
        self._active_requests = 0

    async def serve(self, listener: socket.socket, stop: asyncio.Event) -> None:
        aiohttp_log = logging.Logger("aiohttp")  # with no parent, so its records reach only this handler
        aiohttp_log.addHandler(MalformedRequests())
        server = web.Server(
            self._handle,
            keepalive_timeout=IDLE_SECONDS,  # also closes a connection that never finishes its headers
            max_line_size=LONGEST_LINE,
            max_field_size=LONGEST_LINE,
            auto_decompress=False,  # signatures cover the bytes as they were sent
            access_log=None,
            logger=aiohttp_log,
        )
        with contextlib.closing(await asyncio.get_running_loop().create_server(server, sock=listener, backlog=BACKLOG)):
            await stop.wait()
            self._is_draining = True
            # If no successor is coming, connections left in the socket's backlog would be reset.
            await _wait_while(lambda: select.select([listener], [], [], 0)[0], seconds=1)
        await _wait_while(lambda: server.connections, DRAIN_SECONDS)
        await _wait_while(lambda: self._active_requests, FINISH_SECONDS)
        await server.shutdown(timeout=0.1)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        exchange = Exchange(request, is_last=lambda: self._is_draining)
        self._active_requests += 1
        try:
            await self._application(exchange)
        except ConnectionError:
            raise  # the client has gone
        except Exception as error:
            safe_errors.log(logger, "A request failed", error)
            raise  # aiohttp answers 500, or breaks off a response that has begun
        finally:
            self._active_requests -= 1
        return exchange.response


async def _wait_while(condition: Callable[[], Any], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    await asyncio.sleep(0.01)  # lets a connection that was just accepted be counted
    while condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.01)


async def _run(application: Callable[[Exchange], Awaitable[None]], listener: socket.socket, loaded_pipe: int) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    with contextlib.suppress(BrokenPipeError):  # a later reload has already replaced this generation
        os.write(loaded_pipe, b".")
    await WebServer(application).serve(listener, stop)


if __name__ == "__main__":
    from consoleapp.serve.application import application
    from ingest.streams import configuration

    configuration()  # now, so that a first request does not read a secret or a projector that was edited since
    uvloop.run(_run(application, socket.socket(fileno=int(sys.argv[1])), loaded_pipe=int(sys.argv[2])))
