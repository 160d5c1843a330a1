"""Checks the streams file before a reload, in a fresh process: the user's code may have changed, and may crash."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import django
from django.db import Error as DatabaseError

from consoleapp.embedded import SetupError
from consoleapp.serve import schema
from consoleapp.serve.children import PYTHON, environment_for
from consoleapp.serve.processes import kill_group, spawn

TIMEOUT_SECONDS = 60


class Preflight:
    def __init__(self, snapshot: Path, activates: bool) -> None:
        self.snapshot, self._deadline = snapshot, time.monotonic() + TIMEOUT_SECONDS
        self._result = tempfile.TemporaryFile(dir=snapshot.parent)  # noqa: SIM115
        command = [
            *PYTHON,
            "consoleapp.serve.preflight",
            str(self._result.fileno()),
            "activate" if activates else "try",
        ]
        self._process = spawn(command, env=environment_for(snapshot), pass_fds=[self._result.fileno()])

    def is_over(self) -> bool:
        return self._process.poll() is not None or time.monotonic() > self._deadline

    def finish(self) -> bool:
        """Whether any stream has a source to consume. Raises SetupError if the settings did not pass."""
        status = self._process.poll()
        self._result.seek(0)
        result = json.loads(self._result.read() or "{}")
        self.cancel()
        if "consumes" in result:
            return bool(result["consumes"])
        ending = f"took over {TIMEOUT_SECONDS} s" if status is None else f"ended its process with status {status}"
        raise SetupError(result.get("problem", f"Loading the streams file and its code {ending}."))

    def cancel(self) -> None:
        if self._process.poll() is None:
            kill_group(self._process)
        self._result.close()


def check(activates: bool) -> dict[str, object]:
    from ingest.activation import activate
    from ingest.sources import consumers
    from ingest.streams import ConfigError, configuration

    try:
        policies = configuration().streams.values()
        consumers.check(policies)
        if lack := schema.lack(policies=not activates):
            return {"problem": f"{lack} Run `inorder migrate` first."}
        if activates:
            activate()
    except ConfigError as error:
        return {"problem": str(error)}
    except DatabaseError as error:
        return {"problem": f"Cannot use PostgreSQL: {error}"}
    return {"consumes": any(policy.source for policy in policies)}


if __name__ == "__main__":
    django.setup()
    os.write(int(sys.argv[1]), json.dumps(check(sys.argv[2] == "activate")).encode())
