"""The process that runs a data folder's servers for as long as any command holds its `users` lock.

It belongs to no command, so `serve` can stop or be killed while an import goes on, and the other way round.
"""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from io import FileIO
from pathlib import Path

from consoleapp.embedded import locks, postgres
from consoleapp.embedded.folder import DataFolder
from consoleapp.serve import processes


def keep(folder: DataFolder, own_lock: FileIO) -> None:
    stopping: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: stopping.append(number))
    servers: dict[str, processes.Child] = {}
    with locks.open_lock(folder.lock("users")) as users:
        try:
            # Once taken, the lock makes a new command wait until the servers have stopped.
            while not stopping and not locks.try_exclusive(users) and folder.lock("users").exists():
                folder.make_short_path()  # a cleaner of /tmp may have removed it
                for name, start_server in (("postgres", postgres.start), ("redis", start_redis)):
                    request = folder.path / "run" / f"{name}.wanted"
                    if name not in servers and request.is_symlink():
                        start = partial(start_server, folder, request.readlink())
                        # To both, SIGINT means a clean stop that does not wait for clients.
                        servers[name] = processes.Child(name, start, signal.SIGINT, signal.SIGINT)
                for child in servers.values():
                    child.supervise()
                time.sleep(0.1 if len(servers) < 2 else 0.25)
        finally:
            processes.stop(servers.values(), seconds=60)
            folder.remove_short_path()
            locks.write_pid(own_lock, None)
            own_lock.close()


def start_redis(folder: DataFolder, program: Path) -> subprocess.Popen[bytes] | None:
    """It carries only wake-ups, so it keeps nothing on disk."""
    home = folder.path / "redis"
    home.mkdir(0o700, exist_ok=True)
    with locks.open_lock(folder.lock("redis")) as lock, folder.log("redis").open("ab") as log:
        if not locks.try_exclusive(lock):
            return None
        command = [str(program), "--port", "0", "--unixsocket", "socket", "--save", "", "--loglevel", "warning"]
        command += ["--hz", "2"]  # its own timer has little to do here, and is most of what it costs when idle
        options = {"cwd": home, "env": {"LC_ALL": "C"}, "pass_fds": [lock.fileno()]}
        process = processes.spawn(command, stdout=log, stderr=log, **options)
        locks.write_pid(lock, process.pid)
        return process


if __name__ == "__main__":
    lock = FileIO(int(sys.argv[2]), "r+")
    os.set_inheritable(lock.fileno(), False)
    keep(DataFolder(Path(sys.argv[1])), lock)
