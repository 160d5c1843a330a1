"""Gives a command its PostgreSQL and Redis: those named in the environment, else the data folder's own."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from consoleapp.embedded import SetupError, locks, postgres, programs
from consoleapp.embedded.folder import DataFolder
from consoleapp.embedded.scratch import environment
from consoleapp.serve.processes import spawn

NO_REDIS = "none"


@contextlib.contextmanager
def running() -> Iterator[Callable[[], None]]:
    """Sets DATABASE_URL and REDIS_URL in the block. Gives a function that restarts the keeper if it has died."""
    own_postgres, own_redis = not os.environ.get("DATABASE_URL"), not os.environ.get("REDIS_URL")
    if not (own_postgres or own_redis):
        yield lambda: None
        return
    folder = DataFolder.configured()
    with Embedded(folder).joined() as embedded:
        urls = embedded.start(own_postgres, own_redis)
        with environment(**urls):
            yield embedded.ensure_keeper


class Embedded:
    def __init__(self, folder: DataFolder) -> None:
        self.folder = folder
        self.keeper: subprocess.Popen[bytes] | None = None

    @contextlib.contextmanager
    def joined(self) -> Iterator["Embedded"]:
        """Count as a user of the servers. The last one out waits until they have stopped."""
        self.folder.make()
        with locks.open_lock(self.folder.lock("users")) as users:
            if locks.try_exclusive(users):  # first in: what earlier commands wanted no longer counts
                self.stop_keeper()
                for request in (self.folder.path / "run").glob("*.wanted"):
                    request.unlink()
            fcntl.flock(users, fcntl.LOCK_SH)
            try:
                yield self
            finally:
                if locks.try_exclusive(users):
                    self.stop_keeper()
                    self.folder.remove_short_path()
                else:
                    fcntl.flock(users, fcntl.LOCK_SH)  # waits only if the keeper saw first that all have left

    def start(self, own_postgres: bool, own_redis: bool) -> dict[str, str]:
        urls = {}
        self.folder.make_short_path()
        with locks.open_lock(self.folder.lock("setup")) as setup:
            fcntl.flock(setup, fcntl.LOCK_EX)
            if own_postgres:
                self.request("postgres", lambda: postgres.prepare(self.folder))
                urls["DATABASE_URL"] = self.folder.database_url
            if own_redis:
                try:
                    self.request("redis", programs.redis)
                    self.wait_for("redis", self.redis_answers, seconds=15)
                    urls["REDIS_URL"] = self.folder.redis_url
                except SetupError as error:
                    print(
                        f"Going on without Redis, so workers poll PostgreSQL. It is not available: {error}\n"
                        "Install it (sudo apt install redis-server, or brew install redis), or set REDIS_URL.",
                        file=sys.stderr,
                    )
                    urls["REDIS_URL"] = NO_REDIS
        if own_postgres:
            self.wait_for("postgres", self.postgres_answers, seconds=900)  # recovery after a crash can be long
        return urls

    def request(self, name: str, find_program: Callable[[], Path]) -> None:
        link = self.folder.path / "run" / f"{name}.wanted"
        if not link.is_symlink():
            link.symlink_to(find_program())

    def wait_for(self, name: str, answers: Callable[[], bool], seconds: float) -> None:
        deadline, starts = time.monotonic() + seconds, set()
        while True:
            self.ensure_keeper()
            if answers():
                return
            with locks.open_lock(self.folder.lock(name)) as lock:
                starts.add(locks.read_pid(lock))
            keeper_failed = self.keeper and (self.keeper.returncode or 0) > 0
            if len(starts) > 3 or keeper_failed or time.monotonic() > deadline:
                log = self.folder.log("keeper" if keeper_failed else name)
                lines = log.read_text(errors="replace").splitlines()[-5:] if log.exists() else []
                raise SetupError("\n".join([f"The embedded {name} did not start. From {log}:", *lines]))
            time.sleep(0.03)

    def postgres_answers(self) -> bool:
        import psycopg  # slow to load, and commands that start no server also import this module

        try:
            host = str(self.folder.short_path / "postgres")
            psycopg.connect(host=host, port=5432, user="inorder", dbname="inorder", connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def redis_answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.folder.redis_socket)) == 0

    def ensure_keeper(self) -> None:
        if self.keeper and self.keeper.returncode is None:
            self.keeper.poll()
            return
        with locks.open_lock(self.folder.lock("keeper")) as lock:
            if locks.try_exclusive(lock):  # the keeper inherits it
                command = [sys.executable, "-P", "-m", "consoleapp.embedded.keeper", str(self.folder.path)]
                with self.folder.log("keeper").open("ab") as log:
                    options = {"stdout": log, "stderr": log, "pass_fds": [lock.fileno()]}
                    self.keeper = spawn([*command, str(lock.fileno())], **options)
                locks.write_pid(lock, self.keeper.pid)

    def stop_keeper(self) -> None:
        with locks.open_lock(self.folder.lock("keeper")) as lock:
            if not locks.try_exclusive(lock) and (pid := locks.read_pid(lock)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if self.keeper:
            self.keeper.wait()
