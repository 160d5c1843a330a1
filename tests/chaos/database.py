"""The run's PostgreSQL, and the replica that takes its place. They alternate between two ports."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import time

import psycopg

from consoleapp.embedded import postgres, programs
from tests.chaos.servers import Server
from tests.support.service import free_port

# No fault here loses the kernel's cache, so flushing it to the disk would only take time.
_SETTINGS = "fsync = off\nfull_page_writes = off\nmax_wal_size = 512MB\nwal_init_zero = off\nautovacuum_naptime = 15s\n"
# A step of the clock would end the copy that makes a replica.
_SETTINGS += "wal_sender_timeout = 0\nwal_receiver_timeout = 0\n"
_HORIZON = "SELECT pg_snapshot_xmin(pg_current_snapshot())::text::int8"
_STORED_SINCE = "SELECT stream, external_id FROM ingest_inboxentry WHERE xmin::text::int8 >= %(horizon)s"
_REPLAYED = "SELECT pg_last_wal_replay_lsn() >= %(lsn)s::pg_lsn"
# The last bytes received may be half a record, which is never replayed.
_HAS_STOPPED = """
    SELECT NOT EXISTS (SELECT FROM pg_stat_wal_receiver) AND EXISTS (
        SELECT FROM pg_stat_activity WHERE backend_type = 'startup'
        AND wait_event IN ('RecoveryRetrieveRetryInterval', 'RecoveryWalStream')
    )
"""
_PATIENCE = 300


class Database:
    def __init__(self, folder, disk, address, clock):
        self.folder, self.address, self.ports = folder, address, [free_port(), free_port()]
        self.log, self._home, self._sockets = folder / "postgres.log", disk.path, folder / "sockets"
        self._binaries, self._servers = programs.postgres(None, disk.path / "none"), {}
        self._options = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"} | clock.env}
        self._sockets.mkdir(0o700)
        if os.geteuid() == 0:
            user = postgres.unprivileged_user()
            self._options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self._home, self._sockets):
                os.chown(path, user.pw_uid, user.pw_gid)
        self._password = secrets.token_hex(16)
        self.url = (
            f"postgres://app:{self._password}@/app?host={address},{address}&port={self.ports[0]},{self.ports[1]}"
            "&target_session_attrs=read-write&sslmode=disable&gssencmode=disable"
        )

    def create(self):
        port = self.ports[0]
        self._run("initdb", "-D", self._data(port), "-U", "admin", "-E", "UTF8", "--locale=C", "--no-sync")
        (self._data(port) / "pg_hba.conf").write_text(
            "local all all trust\nlocal replication all trust\nhost app app samenet password\n"
        )
        with (self._data(port) / "postgresql.conf").open("a") as settings:
            settings.write(postgres.TUNING + _SETTINGS)
        self._start(port, self.address)
        self.query(f"CREATE ROLE app LOGIN PASSWORD '{self._password}'", name="postgres")
        self.query("CREATE DATABASE app OWNER app", name="postgres")

    def close(self):
        for server in self._servers.values():
            server.close()

    def signal(self, number):
        self._servers[self.ports[0]].signal(number)

    def query(self, statement, params=None, *, port=None, name="app"):
        """On the primary, unless a port is named."""
        where = {"host": str(self._sockets), "port": port or self.ports[0], "user": "admin", "dbname": name}
        with psycopg.connect(**where, autocommit=True) as connection:
            result = connection.execute(statement, params)
            return result.fetchall() if result.description else []

    def fail_over(self, is_synchronous, send_more):
        """Gives the (stream, id) pairs that the old primary had committed and the new one lacks.

        The replica stops receiving a little before the primary crashes, so that it is sure to be behind.
        """
        old, new = self.ports
        self._add_replica(is_synchronous)
        since = {"horizon": self.query(_HORIZON)[0][0]}
        self._until(_REPLAYED, {"lsn": self.query("SELECT pg_current_wal_flush_lsn()")[0][0]}, port=new)
        send_more(30)
        self._set("primary_conninfo", "", new)
        self._until(_HAS_STOPPED, port=new)
        # A primary whose synchronous replica is away acknowledges nothing.
        send_more(1 if is_synchronous else 30)
        self._servers.pop(old).close()
        kept = set(self.query(_STORED_SINCE, since, port=new))
        self._until("SELECT NOT pg_is_in_recovery() OR pg_promote()", port=new)
        self.ports.reverse()
        lost = set() if is_synchronous else self._read_old_primary(old, since) - kept
        shutil.rmtree(self._data(old))
        return lost

    def _add_replica(self, is_synchronous):
        """Made for each failover, which costs less than replaying the whole run."""
        old, new = self.ports
        self._until("SELECT true")
        slot = ["--create-slot", "--slot=replica", "--write-recovery-conf"]
        source = ["-h", self._sockets, "-p", str(old), "-U", "admin", "--checkpoint=fast"]
        self._run("pg_basebackup", *source, *slot, "-D", self._data(new), "--no-sync", "--no-manifest")
        self._start(new, self.address)
        if is_synchronous:
            self._set("synchronous_standby_names", "*", old)
            self._until("SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'")

    def _read_old_primary(self, port, since):
        self._start(port, address="")
        with contextlib.closing(self._servers.pop(port)):
            return set(self.query(_STORED_SINCE, since, port=port))

    def _start(self, port, address):
        command = [self._binaries / "postgres", "-D", self._data(port), "-k", self._sockets, "-h", address]
        self._servers[port] = Server([*command, "-p", str(port)], self.log, signal.SIGQUIT, **self._options)
        self._until("SELECT true", port=port, name="postgres")

    def _set(self, setting, value, port):
        self.query(f"ALTER SYSTEM SET {setting} = '{value}'", port=port)
        self.query("SELECT pg_reload_conf()", port=port)

    def _until(self, statement, params=None, **where):
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            with contextlib.suppress(psycopg.OperationalError):
                if self.query(statement, params, **where)[0][0]:
                    return
            time.sleep(0.2)
        raise AssertionError(f"this never held: {statement}")

    def _data(self, port):
        return self._home / str(port)

    def _run(self, program, *arguments):
        done = subprocess.run([self._binaries / program, *arguments], capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stderr
