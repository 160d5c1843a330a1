"""What goes wrong, only ever with the processes of the service that this run started."""

import contextlib
import os
import signal
import threading
import time

import psycopg
import redis

from consoleapp.embedded.folder import DataFolder
from tests.support.service import kill

# Longer than a batch's lease and a delivery's.
FREEZE_SECONDS = 20


class Faults:
    def __init__(self, service, dice):
        self.service, self.dice, self.thawing = service, dice, []
        self.folder = DataFolder(service.folder / "data")
        self.all = {
            **{f"kill {name}": self._killer(name) for name in ("work apply", "work deliver", "work operate", "clock")},
            "kill the web server": self._kill_web,
            "freeze an apply worker": lambda: self._freeze(service.pids("work apply")),
            "freeze the delivery worker": lambda: self._freeze(service.pids("work deliver")),
            "freeze the operate worker": lambda: self._freeze(service.pids("work operate")),
            "freeze the clock": lambda: self._freeze(service.pids("django clock")),
            "crash PostgreSQL": lambda: self._signal("postgres", signal.SIGQUIT),
            "restart PostgreSQL": lambda: self._signal("postgres", signal.SIGINT),
            "cut the connections": self._cut,
            "kill Redis": lambda: self._signal("redis", signal.SIGKILL),
            "freeze Redis": lambda: self._freeze([service.server_pid("redis")], 3),
            "flush Redis": self._flush,
        }

    def names(self, count):
        """Every kind comes once before any comes twice."""
        rounds = (self.dice.sample(list(self.all), len(self.all)) for _ in range(count // len(self.all) + 1))
        return [name for names in rounds for name in names][:count]

    def cause(self, name):
        """If an earlier fault has its target down, this waits for it to be back."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with contextlib.suppress(IndexError, ProcessLookupError, psycopg.OperationalError, redis.RedisError):
                return self.all[name]()
            time.sleep(0.2)
        raise AssertionError(f"could not {name} for a minute")

    def end(self):
        for timer in self.thawing:
            timer.join()

    def query(self, statement):
        with psycopg.connect(self.folder.database_url, autocommit=True) as connection:
            return connection.execute(statement).fetchall()

    def _killer(self, name):
        return lambda: kill(self.dice.choice(self.service.pids(f"django {name}")))

    def _kill_web(self):
        if not (pids := self.service.pids("serve.web")):
            raise ProcessLookupError
        kill(*pids)

    def _signal(self, server, number):
        os.kill(self.dice.choice([pid for pid in [self.service.server_pid(server)] if pid > 1]), number)

    def _freeze(self, pids, seconds=FREEZE_SECONDS):
        os.kill(pid := self.dice.choice([pid for pid in pids if pid > 1]), signal.SIGSTOP)

        def thaw():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)

        self.thawing.append(threading.Timer(seconds, thaw))
        self.thawing[-1].start()

    def _cut(self):
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        self.query(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")

    def _flush(self):
        with redis.Redis.from_url(self.folder.redis_url, socket_timeout=1) as client:
            client.flushall()
