"""The embedded PostgreSQL: its cluster, its user, its settings."""

import contextlib
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from consoleapp.embedded import SetupError, locks, programs
from consoleapp.embedded.folder import DataFolder
from consoleapp.serve.processes import spawn

# Written once to postgresql.conf, where the owner of the folder may change them.
TUNING = """
shared_buffers = 256MB
work_mem = 16MB
maintenance_work_mem = 128MB
wal_buffers = 16MB
max_wal_size = 2GB
checkpoint_timeout = 15min
random_page_cost = 1.1
jit = off
autovacuum_naptime = 5s
autovacuum_vacuum_cost_limit = 2000
max_connections = 200
timezone = 'UTC'
log_checkpoints = off
log_min_error_statement = panic  # a logged statement could hold a payload
log_error_verbosity = terse
"""


def prepare(folder: DataFolder) -> Path:
    """Make the cluster if there is none, and give the folder of the programs that fit it."""
    home = folder.path / "postgres"
    if (home / "cluster").exists():
        try:
            major = int((home / "cluster" / "PG_VERSION").read_text().split(".")[0])
        except (OSError, ValueError) as error:
            raise SetupError(f"Cannot tell which PostgreSQL made {home / 'cluster'}: {error}") from None
        return programs.postgres(major, home / "cluster")
    binaries = programs.postgres(None, home / "cluster")
    home.mkdir(0o700, exist_ok=True)
    if os.geteuid() == 0:
        user = unprivileged_user()
        os.chown(home, user.pw_uid, user.pw_gid)
    create_cluster(folder, binaries)
    return binaries


def create_cluster(folder: DataFolder, binaries: Path) -> None:
    draft = (
        folder.path / "postgres" / "cluster.new"
    )  # renamed when whole, so an interrupted start leaves no half cluster
    shutil.rmtree(draft, ignore_errors=True)
    ctype = "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8"
    initdb = ["--username=inorder", "--auth=trust", "--encoding=UTF8", "--locale=C", f"--lc-ctype={ctype}"]
    with as_owner(folder) as (home, options):
        where = ["-D", f"{home}/{draft.name}"]
        try:
            options |= {"capture_output": True, "text": True, "check": True}
            subprocess.run([binaries / "initdb", *where, *initdb], input="", **options)
            single = [str(binaries / "postgres"), "--single", *where, "postgres"]
            subprocess.run(single, input="CREATE DATABASE inorder\n", **options)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SetupError(
                f"Could not create a database in {draft.parent}:\n{getattr(error, 'stderr', error)}"
            ) from None
    with (draft / "postgresql.conf").open("a") as settings:
        settings.write(TUNING)
        if sys.platform == "darwin":  # its plain fsync leaves a commit in the drive's cache
            settings.write("wal_sync_method = fsync_writethrough\n")
    draft.rename(draft.with_name("cluster"))


def start(folder: DataFolder, binaries: Path) -> subprocess.Popen[bytes] | None:
    # Every process of the server inherits this lock, so it is free only when the last one has gone.
    with locks.open_lock(folder.lock("postgres")) as lock:
        if not locks.try_exclusive(lock):
            return None
        forget_dead_server(folder, locks.read_pid(lock))
        with as_owner(folder, lock.fileno()) as (home, options), folder.log("postgres").open("ab") as log:
            command = [str(binaries / "postgres"), "-D", f"{home}/cluster", "-k", home, "-h", "", "-p", "5432"]
            # The inode changes when the folder is restored from a copy of its files, which nothing inside it shows.
            inode = (folder.path / "postgres" / "cluster").stat().st_ino
            command += ["-c", f"inorder.cluster_inode={inode}"]
            process = spawn(command, stdout=log, stderr=log, **options)
        locks.write_pid(lock, process.pid)
        return process


def forget_dead_server(folder: DataFolder, pid: int | None) -> None:
    """PostgreSQL takes its old pid files for live if the number is in use again, as it often is in a container."""
    for name in ("cluster/postmaster.pid", ".s.PGSQL.5432.lock"):
        path = folder.path / "postgres" / name
        with contextlib.suppress(FileNotFoundError):
            if path.read_text().partition("\n")[0] in (str(pid), ""):
                path.unlink()


@contextlib.contextmanager
def as_owner(folder: DataFolder, *inherited: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path by which PostgreSQL reaches its folder, and the subprocess options to run it with."""
    home = folder.short_path / "postgres"
    # On macOS the server exits at start-up unless LC_ALL is set.
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}, "pass_fds": inherited}
    if os.geteuid() != 0:
        yield str(home), options
        return
    # PostgreSQL refuses root, and its user may be shut out of the folders above. On Linux an open descriptor
    # lets it into its own folder with no change to theirs. Elsewhere those folders must be open to it.
    descriptor = os.open(home, os.O_RDONLY)
    try:
        owner = os.fstat(descriptor)
        options |= {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
        options["pass_fds"] = (*inherited, descriptor)
        yield f"/proc/self/fd/{descriptor}" if sys.platform == "linux" else str(home), options
    finally:
        os.close(descriptor)


def unprivileged_user() -> pwd.struct_passwd:
    for name in ("postgres", "nobody"):
        with contextlib.suppress(KeyError):
            return pwd.getpwnam(name)
    raise SetupError("PostgreSQL refuses to run as root, and there is no user `postgres` or `nobody` to run it as.")
