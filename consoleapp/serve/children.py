"""The processes that make up the service."""

import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from consoleapp.serve.address import Address
from consoleapp.serve.processes import Child, spawn

# -P: a file in the working directory, such as the user's `redis.py`, must not shadow a library.
PYTHON = [sys.executable, "-P", "-m"]
# On fewer cores a second one would only halve the groups that share a commit.
WEB_PROCESSES = 2 if (os.cpu_count() or 1) >= 4 else 1
GRACE_SECONDS = 15


@dataclass(frozen=True)
class Plan:
    address: Address
    # Those that apply events. With none, only the web server runs, and no policy is activated.
    workers: int
    web_processes: int = WEB_PROCESSES
    intake_only: bool = False


def environment_for(snapshot: Path) -> dict[str, str]:
    """The environment of a process that reads this copy of the streams file."""
    return os.environ | {"INORDER_STREAMS_SNAPSHOT": str(snapshot)}


class Generation:
    """The processes that run under one copy of the streams file. A reload makes the next."""

    def __init__(self, plan: Plan, listener: socket.socket, snapshot: Path, consumes: bool) -> None:
        self.plan, self.env = plan, environment_for(snapshot)
        # Each web process writes a byte to this pipe when it has loaded.
        self._loaded_reader, self._loaded_writer = os.pipe()
        self._loaded = 0
        os.set_blocking(self._loaded_reader, False)
        self.web = [Child("web server", partial(self._start_web, listener)) for _ in range(plan.web_processes)]
        self.background = self._background(consumes) if plan.workers else []

    @property
    def children(self) -> list[Child]:
        return self.web + self.background

    def is_serving(self) -> bool:
        """Whether each web process has loaded the site and the streams file."""
        try:
            self._loaded += len(os.read(self._loaded_reader, 4096))
        except BlockingIOError:
            return self._loaded >= len(self.web)
        return self.is_serving()

    def close(self) -> None:
        os.close(self._loaded_reader)
        os.close(self._loaded_writer)

    def _background(self, consumes: bool) -> list[Child]:
        queues = [*["apply"] * self.plan.workers, "deliver", "operate"]
        return [
            Child("clock", partial(self._start, "clock")),
            *([Child("consumer", partial(self._start, "consume"))] if consumes else []),
            *(Child(f"{queue} worker", partial(self._start, "work", queue)) for queue in queues),
        ]

    def _start(self, *command: str) -> subprocess.Popen[bytes]:
        return spawn([*PYTHON, "django", *command], env=self.env)

    def _start_web(self, listener: socket.socket) -> subprocess.Popen[bytes]:
        inherited = [listener.fileno(), self._loaded_writer]
        env = self.env | {"INORDER_LISTENS_AS": self.plan.address.names}
        if self.plan.intake_only:
            env["INORDER_INTAKE_ONLY"] = "1"
        return spawn([*PYTHON, "consoleapp.serve.web", *map(str, inherited)], env=env, pass_fds=inherited)
