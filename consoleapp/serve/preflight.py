"""Tries new settings for a reload. In a fresh process: the user's code may have changed, and may hang or crash."""

import contextlib
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import django
from django.db import Error as DatabaseError

from consoleapp.embedded import SetupError
from consoleapp.serve import schema
from consoleapp.serve.children import PYTHON, reading
from consoleapp.serve.processes import spawn

PATIENCE_SECONDS = 60


class Preflight:
    def __init__(self, snapshot: Path, activates: bool) -> None:
        self.snapshot, self._deadline = snapshot, time.monotonic() + PATIENCE_SECONDS
        self._verdict = tempfile.TemporaryFile(dir=snapshot.parent)  # noqa: SIM115
        command = [
            *PYTHON,
            "consoleapp.serve.preflight",
            str(self._verdict.fileno()),
            "activate" if activates else "try",
        ]
        self._process = spawn(command, env=reading(snapshot), pass_fds=[self._verdict.fileno()])

    def is_over(self) -> bool:
        return self._process.poll() is not None or time.monotonic() > self._deadline

    def conclude(self) -> bool:
        """Ends the trial, and gives whether a stream reads Kafka. Raises SetupError if the settings did not pass."""
        status = self._process.poll()
        self._verdict.seek(0)
        verdict = json.loads(self._verdict.read() or "{}")
        self.abandon()
        if "kafka" in verdict:
            return bool(verdict["kafka"])
        ending = f"took over {PATIENCE_SECONDS} s" if status is None else f"ended its process with status {status}"
        raise SetupError(verdict.get("problem", f"Loading the streams file and its code {ending}."))

    def abandon(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._verdict.close()


def judge(activates: bool) -> dict[str, object]:
    from ingest.activation import activate
    from ingest.sources.kafka import client as kafka
    from ingest.streams import ConfigError, configuration

    try:
        policies = configuration().streams.values()
        kafka.check(policies)
        if lack := schema.lack(policies=not activates):
            return {"problem": f"{lack} Run `inorder migrate` first."}
        if activates:
            activate()
    except ConfigError as error:
        return {"problem": str(error)}
    except DatabaseError as error:
        return {"problem": f"Cannot use PostgreSQL: {error}"}
    return {"kafka": any(policy.kafka for policy in policies)}


if __name__ == "__main__":
    django.setup()
    os.write(int(sys.argv[1]), json.dumps(judge(sys.argv[2] == "activate")).encode())
