"""The embedded Redis. It carries only wake-ups, so it keeps nothing on disk."""

import subprocess
from pathlib import Path

from consoleapp.embedded import locks
from consoleapp.embedded.folder import DataFolder
from consoleapp.serve.processes import spawn


def start(folder: DataFolder, program: Path) -> subprocess.Popen[bytes] | None:
    home = folder.path / "redis"
    home.mkdir(0o700, exist_ok=True)
    with locks.open_lock(folder.lock("redis")) as lock, folder.log("redis").open("ab") as log:
        if not locks.try_exclusive(lock):
            return None
        command = [str(program), "--port", "0", "--unixsocket", "socket", "--save", "", "--loglevel", "warning"]
        command += ["--hz", "2"]  # its own timer has little to do here, and is most of what it costs when idle
        options = {"cwd": home, "env": {"LC_ALL": "C"}, "pass_fds": [lock.fileno()]}
        process = spawn(command, stdout=log, stderr=log, **options)
        locks.write_pid(lock, process.pid)
        return process
