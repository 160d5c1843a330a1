"""A child process that is started again when it dies, and never outlives its parent."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

# This shell waits on a pipe that closes however the parent ends, SIGKILL included, and then signals the child's group.
# Unlike PR_SET_PDEATHSIG, it works on any Unix.
ON_PARENT_EXIT = 'read _; kill -s "$0" -- "-$1" 2>/dev/null'
# A process that exits sooner than this has failed to start.
STARTUP_SECONDS = 2.0
LONGEST_BACKOFF = 5.0


def spawn(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a process in a session of its own, so that Ctrl-C reaches only the parent, which stops things in order."""
    return subprocess.Popen(command, **{"stdin": subprocess.DEVNULL, "start_new_session": True, **options})


def kill_group(process: subprocess.Popen[bytes]) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass
class Child:
    name: str
    # Gives None when the process cannot usefully start yet.
    start: Callable[[], subprocess.Popen[bytes] | None]
    stop_signal: signal.Signals = signal.SIGTERM
    orphan_signal: signal.Signals = signal.SIGKILL

    process: subprocess.Popen[bytes] | None = None
    _watcher: subprocess.Popen[bytes] | None = None
    _started: float = 0.0
    _due: float = 0.0
    _failed_starts: int = 0
    _is_terminated: bool = False

    def supervise(self) -> int | None:
        """Start the process if it is due. Give its exit status if it has just died."""
        status = self.process.poll() if self.process else None
        now = time.monotonic()
        if status is not None:
            self.reap()
            # A few deaths in a row are normal while a batch is halved to find the event that kills its worker.
            self._failed_starts = min(self._failed_starts + 1, 20) if now - self._started < STARTUP_SECONDS else 0
            backoff = min(0.25 * 2 ** (self._failed_starts - 4), LONGEST_BACKOFF)
            self._due = now + backoff if self._failed_starts > 3 else now
        if self.process is None and now >= self._due:
            self.process, self._started, self._due = self.start(), now, now + 0.5
            if self.process:
                watcher = [
                    "/bin/sh",
                    "-c",
                    ON_PARENT_EXIT,
                    self.orphan_signal.name.removeprefix("SIG"),
                    str(self.process.pid),
                ]
                self._watcher = spawn(watcher, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd="/")
        return status

    def terminate(self) -> None:
        if self.process and not self._is_terminated:  # RQ takes a second signal to mean "drop the job"
            self._is_terminated = True
            self.process.send_signal(self.stop_signal)

    def has_stopped(self, deadline: float) -> bool:
        """Call it after `terminate`. Past the deadline it is killed."""
        if self.process and self.process.poll() is None and time.monotonic() < deadline:
            return False
        self.reap()
        return True

    def reap(self) -> None:
        """End whatever is left of the process and of those that it started."""
        if self._watcher:
            self._watcher.kill()
            self._watcher.communicate()
        if self.process:
            kill_group(self.process)
        self.process = self._watcher = None


def stop(children: Iterable[Child], seconds: float) -> None:
    """Ask all to stop at once, and kill those that have not within the time."""
    running = [(child, child.process) for child in children if child.process]
    for child, _ in running:
        child.terminate()
    deadline = time.monotonic() + seconds
    for child, process in running:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        child.reap()
