"""A child process that is started again when it dies, and never outlives its parent."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

# The pipe to this shell closes however its parent ends, SIGKILL included. It then signals the child's group.
TETHER = 'read _; kill -s "$0" -- "-$1" 2>/dev/null'
SETTLED_SECONDS = 2.0
LONGEST_PAUSE = 5.0


def spawn(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a process in a session of its own, so that Ctrl-C reaches only the parent, which stops things in order."""
    return subprocess.Popen(command, **{"stdin": subprocess.DEVNULL, "start_new_session": True, **options})


@dataclass
class Child:
    name: str
    # Gives None when the process cannot usefully start yet.
    start: Callable[[], subprocess.Popen[bytes] | None]
    stop_signal: signal.Signals = signal.SIGTERM
    orphan_signal: signal.Signals = signal.SIGKILL

    process: subprocess.Popen[bytes] | None = None
    _tether: subprocess.Popen[bytes] | None = None
    _started: float = 0.0
    _due: float = 0.0
    _early_deaths: int = 0
    _asked: bool = False

    def tend(self) -> int | None:
        """Start the process if it is due. Give its exit status if it has just died."""
        status = self.process.poll() if self.process else None
        now = time.monotonic()
        if status is not None:
            self._clear_away()
            # A few deaths in a row are normal while a batch is halved to find the event that kills its worker.
            self._early_deaths = min(self._early_deaths + 1, 20) if now - self._started < SETTLED_SECONDS else 0
            self._due = now + (
                min(0.25 * 2 ** (self._early_deaths - 4), LONGEST_PAUSE) if self._early_deaths > 3 else 0
            )
        if self.process is None and now >= self._due:
            self.process, self._started, self._due = self.start(), now, now + 0.5
            if self.process:
                tether = ["/bin/sh", "-c", TETHER, self.orphan_signal.name.removeprefix("SIG"), str(self.process.pid)]
                self._tether = spawn(tether, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd="/")
        return status

    def ask_to_stop(self) -> None:
        if self.process and not self._asked:  # RQ takes a second signal to mean "drop the job"
            self._asked = True
            self.process.send_signal(self.stop_signal)

    def has_left(self, deadline: float) -> bool:
        """For one that was asked to stop. Past the deadline it is killed."""
        if self.process and self.process.poll() is None and time.monotonic() < deadline:
            return False
        self._clear_away()
        return True

    def _clear_away(self) -> None:
        """End whatever is left of the process and of those that it started."""
        if self._tether:
            self._tether.kill()
            self._tether.communicate()
        if self.process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.process = self._tether = None


def stop(children: Iterable[Child], seconds: float) -> None:
    """Ask all to stop at once, and kill those that have not within the time."""
    running = [(child, child.process) for child in children if child.process]
    for child, _ in running:
        child.ask_to_stop()
    deadline = time.monotonic() + seconds
    for child, process in running:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        child._clear_away()
