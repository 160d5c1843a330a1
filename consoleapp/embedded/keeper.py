"""The process that runs a data folder's servers for as long as any command holds its `users` lock.

It belongs to no command, so `serve` can stop or be killed while an import goes on, and the other way round.
"""

import os
import signal
import sys
import time
from functools import partial
from io import FileIO
from pathlib import Path

from consoleapp.embedded import locks, postgres, redis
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
                for name, server in (("postgres", postgres), ("redis", redis)):
                    request = folder.path / "run" / f"{name}.wanted"
                    if name not in servers and request.is_symlink():
                        start = partial(server.start, folder, request.readlink())
                        # To both, SIGINT means a clean stop that does not wait for clients.
                        servers[name] = processes.Child(name, start, signal.SIGINT, signal.SIGINT)
                for child in servers.values():
                    child.tend()
                time.sleep(0.1 if len(servers) < 2 else 0.25)
        finally:
            processes.stop(servers.values(), seconds=60)
            folder.remove_short_path()
            locks.write_pid(own_lock, None)
            own_lock.close()


if __name__ == "__main__":
    lock = FileIO(int(sys.argv[2]), "r+")
    os.set_inheritable(lock.fileno(), False)
    keep(DataFolder(Path(sys.argv[1])), lock)
