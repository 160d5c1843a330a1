"""PostgreSQL servers of a test's own, to stop, crash, copy and promote, and a PgBouncer. All are on Unix sockets."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from consoleapp.embedded import postgres, programs
from tests.support.service import eventually


class Cluster:
    """`url` is of a role that owns its database and nothing else, as on a hosted one."""

    def __init__(self, folder):
        self.folder, self.data = folder, folder / "data"
        self.binaries = programs.postgres(None, self.data)

    def url(self, database="app", user="app", port=5432):
        return f"postgres://{user}@/{database}?host={self.folder}&port={port}"

    def create(self):
        self.run("initdb", "-D", self.data, "-U", "admin", "--auth=trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        self.sql("CREATE ROLE app LOGIN", "CREATE DATABASE app OWNER app", database="postgres")
        return self

    def start(self):
        options = f"-k {self.folder} -h '' -p 5432 -c fsync=off -c shared_buffers=16MB"
        self.run("pg_ctl", "start", "-D", self.data, "-l", self.folder / "log", "-o", options)

    def stop(self, mode="fast"):
        self.run("pg_ctl", "stop", "-D", self.data, "-m", mode)

    def copy_to(self, data, *options):
        self.run("pg_basebackup", "-h", self.folder, "-U", "admin", "-D", data, "-c", "fast", "--no-sync", *options)

    def run(self, program, *arguments):
        done = subprocess.run([self.binaries / program, *arguments], capture_output=True, text=True, **_unprivileged())
        assert done.returncode == 0, done.stderr

    def sql(self, *statements, database="app", user="admin"):
        """Gives the rows of the last."""
        with psycopg.connect(self.url(database, user), autocommit=True) as session:
            results = [session.execute(statement) for statement in statements]
            return results[-1].fetchall() if results[-1].description else None


def _unprivileged():
    options = {"cwd": "/", "env": {"PATH": os.defpath}}
    if os.geteuid() == 0:
        user = postgres.unprivileged_user()
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    return options


@contextlib.contextmanager
def cluster():
    """Not yet created. pytest's folders are closed to PostgreSQL's user, and too long for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, _unprivileged().get("user", -1), -1)
        made = Cluster(Path(folder))
        try:
            yield made
        finally:
            if (made.data / "postmaster.pid").exists():
                made.stop("immediate")


@contextlib.contextmanager
def pgbouncer(server, *settings):
    """Gives the URL that leads through it."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("This needs PgBouncer: apt install pgbouncer")
    folder = server.folder
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\napp = host={folder} port=5432 user=app\n[pgbouncer]\n"
        f"listen_port = 6432\nunix_socket_dir = {folder}\nauth_type = any\n" + "\n".join(settings)
    )
    with subprocess.Popen([program, "--quiet", folder / "pgbouncer.ini"], **_unprivileged()) as process:
        try:
            eventually((folder / ".s.PGSQL.6432").exists)
            yield server.url(port=6432)
        finally:
            process.kill()
            (folder / ".s.PGSQL.6432").unlink(missing_ok=True)
