"""One web process: Granian on a listening socket that the supervisor holds.

Granian would bind a socket of its own, and the connections that wait in it would be reset when it ends. It would
also close a connection whose request is still on its way. So the socket outlives the process, and the process drains.
"""

import asyncio
import contextlib
import multiprocessing
import os
import select
import signal
import socket
import stat
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from granian._granian import SocketHolder
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server.mp import MPServer

THREADS = 8
BACKLOG = 1024
# Longer than load balancers keep a connection by default, or they would send requests into one that is closing.
IDLE_SECONDS = 75
# How long an open connection may still bring a request, and how long the last requests may then take.
DRAIN_SECONDS = 3
FINISH_SECONDS = 10


class WebServer(MPServer):
    def __init__(self, listener: socket.socket, loaded_pipe: int) -> None:
        self.listener, self.loaded_pipe, self.draining = listener, loaded_pipe, False
        self.port = listener.getsockname()[1]
        super().__init__(
            "consoleapp.asgi:application",
            interface=Interfaces.ASGINL,
            http=HTTPModes.http1,  # to detect HTTP/2 it would wait for ever for a connection's first byte
            http1_settings=HTTP1Settings(header_read_timeout=IDLE_SECONDS * 1000),
            websockets=False,
            backlog=BACKLOG,
            workers_kill_timeout=FINISH_SECONDS,
            log_level=LogLevels.error,
        )

    def _init_shared_socket(self) -> None:
        self._ssp, self._sso = None, self.listener
        self._shd = SocketHolder(self.listener.fileno(), False, BACKLOG)  # type: ignore[call-arg, assignment]

    def load(self) -> Callable[..., Awaitable[None]]:
        """Runs in Granian's worker."""
        from consoleapp.asgi import application
        from ingest.streams import configuration

        configuration()  # now, so that no later edit of a secret or a projector is read by a first request
        with contextlib.suppress(OSError):
            os.write(self.loaded_pipe, b".")

        asyncio.get_event_loop().set_default_executor(ThreadPoolExecutor(THREADS))

        def answer(scope: dict[str, Any], receive: Any, send: Any) -> Awaitable[None]:
            def tell(message: dict[str, Any]) -> Any:
                # Granian drops a connection whose body was left unread. Untold, the client's next request would fail.
                if "status" in message and (self.draining or (message["status"] >= 300 and scope["method"] != "GET")):
                    message["headers"].append((b"connection", b"close"))
                return send(message)

            return application(scope, receive, tell)

        return answer

    def shutdown(self, exit_code: int = 0) -> None:
        self._stop_accepting()
        workers: list[Any] = self.wrks
        for worker in workers:
            if worker.is_alive():
                worker.interrupt_by_parent = True
                os.kill(worker.inner.pid, signal.SIGUSR1)
                worker.join(DRAIN_SECONDS)
        super().shutdown(exit_code)  # type: ignore[no-untyped-call]

    def drain(self) -> None:
        """Runs in Granian's worker: take who waits, take no more, and end when the last connection has."""
        self.draining, deadline = True, time.monotonic() + DRAIN_SECONDS / 3
        while select.select([self.listener], [], [], 0)[0] and time.monotonic() < deadline:
            time.sleep(0.005)
        self._stop_accepting()
        time.sleep(0.05)  # for an accept that had already begun
        while self._descriptors(listening=False):
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGTERM)

    def _stop_accepting(self) -> None:
        """Granian cannot be told to, so put a socket that nobody knows in the listener's place."""
        with socket.create_server(("127.0.0.1", 0)) as unknown:
            unknown.setblocking(False)
            for descriptor in self._descriptors(listening=True):
                os.dup2(unknown.fileno(), descriptor)

    def _descriptors(self, listening: bool) -> list[int]:
        found = []
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with contextlib.suppress(OSError):  # closed meanwhile
                if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                    with socket.socket(fileno=os.dup(descriptor)) as one:
                        is_ours = one.family == self.listener.family and one.getsockname()[1] == self.port
                        if is_ours and bool(one.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)) == listening:
                            found.append(descriptor)
        return found


if __name__ == "__main__":
    multiprocessing.set_start_method("fork")  # the worker inherits the socket and this handler
    server = WebServer(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
    signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=server.drain, daemon=True).start())
    server.serve(target_loader=server.load, wrap_loader=False)
