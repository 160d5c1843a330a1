"""Finds the servers' programs: installed ones, else Debian's (as root, from `./run`), else conda-forge's."""

import asyncio
import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from consoleapp.embedded import SetupError
from consoleapp.embedded.locks import open_lock

OLDEST_POSTGRES = 15
FETCHED_POSTGRES = 17
# None of these puts itself on PATH.
POSTGRES_PLACES = [
    "usr/lib/postgresql/*/bin",  # Debian
    "usr/pgsql-*/bin",  # Red Hat
    "opt/homebrew/opt/postgresql@*/bin",  # Homebrew on Apple silicon
    "usr/local/opt/postgresql@*/bin",  # Homebrew on Intel
    "Applications/Postgres.app/Contents/Versions/*/bin",
]


def postgres(major: int | None, data: Path) -> Path:
    """The folder of PostgreSQL's programs: of this major version if one is given, else the newest."""

    def find() -> Path | None:
        found = installed_postgres()
        return found.get(major or max(found, default=0))

    if folder := find():
        return folder
    if major and (others := installed_postgres()):
        raise SetupError(
            f"{data} was made by PostgreSQL {major}, and this machine has {max(others)}. It was left as it is.\n"
            + how_to_upgrade(major)
        )
    try:
        return obtain(find, debian_postgres, "postgresql", f"{major or FETCHED_POSTGRES}.*")
    except SetupError as error:
        if major:
            raise SetupError(
                f"{data} was made by PostgreSQL {major}, which is not installed, and {error}\nIt was left as it is. "
                + how_to_upgrade(major)
            ) from None
        raise SetupError(
            f"PostgreSQL {OLDEST_POSTGRES} or newer is not installed, and {error}\n"
            "Install it (sudo apt install postgresql, or brew install postgresql@17), or set DATABASE_URL."
        ) from None


def how_to_upgrade(major: int) -> str:
    return (
        f"Install PostgreSQL {major} beside any other (sudo apt install postgresql-{major}, or "
        f"brew install postgresql@{major}), and it runs as before.\n"
        "To upgrade it then: run `inorder backup FILE` while nothing else runs, move `postgres/` out of the data "
        "folder, and run `inorder restore FILE`, which uses the newest PostgreSQL."
    )


def redis() -> Path:
    def find() -> Path | None:
        places = os.pathsep.join([*os.get_exec_path(), *map(str, finished("redis-server*"))])
        found = shutil.which("redis-server", path=places) or shutil.which("valkey-server", path=places)
        return Path(found) if found else None

    return find() or obtain(find, debian_redis, "redis-server", "*")


def postgres_folders(root: Path = Path("/")) -> list[Path]:
    """Where PostgreSQL's programs may be, apart from PATH."""
    return [*finished("postgresql*"), *(folder for place in POSTGRES_PLACES for folder in root.glob(place))]


def installed_postgres() -> dict[int, Path]:
    folders = postgres_folders()
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if bindir := output("pg_config", "--bindir"):
        folders.append(Path(bindir))
    versions = {folder: re.search(r"\d+", output(folder / "postgres", "--version")) for folder in set(folders)}
    return {int(found[0]): f for f in folders if (found := versions[f]) and int(found[0]) >= OLDEST_POSTGRES}


def output(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, cwd="/").stdout.strip()
    except OSError:
        return ""


def cache() -> Path:
    # Root's home is closed to the unprivileged user that PostgreSQL runs as.
    return Path("/var/cache/inorder") if os.geteuid() == 0 else platformdirs.user_cache_path("inorder")


def finished(pattern: str) -> list[Path]:
    return [marker.with_name("bin") for marker in sorted(cache().glob(f"{pattern}/finished"))]


def obtain(find: Callable[[], Path | None], from_debian: Callable[[], None], package: str, version: str) -> Path:
    try:
        with installing():
            if not find() and os.geteuid() == 0 and os.environ.get("INORDER_APT") == "1" and shutil.which("apt-get"):
                print(f"Installing {package} from Debian's packages ...", file=sys.stderr)
                try:
                    from_debian()
                except subprocess.CalledProcessError as error:
                    print(f"That failed: {error.stderr.strip()}", file=sys.stderr)
            if not find():
                print(f"Fetching {package} from conda-forge into {cache()} ...", file=sys.stderr)
                asyncio.run(from_conda_forge(package, version))
    except Exception as error:  # rattler's errors share no base class
        raise SetupError(f"fetching it failed: {str(error).strip()}") from None
    if found := find():
        return found
    raise SetupError("conda-forge's build of it does not run here.")


@contextlib.contextmanager
def installing() -> Iterator[None]:
    """One installer at a time, making files that PostgreSQL's user can read."""
    umask = os.umask(0o022)
    try:
        cache().mkdir(parents=True, exist_ok=True)
        with open_lock(cache() / "lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    finally:
        os.umask(umask)


def apt_install(package: str) -> None:
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for step in (["update"], ["install", "--yes", "--no-install-recommends", package]):
        command = ["apt-get", "-o", "DPkg::Lock::Timeout=120", *step]
        subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)


def debian_postgres() -> None:
    # With no system cluster, the package has no service to start.
    setting = Path("/etc/postgresql-common/createcluster.d/inorder.conf")
    setting.parent.mkdir(parents=True, exist_ok=True)
    setting.write_text("create_main_cluster = false\n")
    try:
        apt_install("postgresql")
    finally:
        setting.unlink()


def debian_redis() -> None:
    # redis-tools holds the program. Debian's redis-server adds only this link and a system service.
    apt_install("redis-tools")
    link = cache() / "redis-server-debian" / "bin" / "redis-server"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to("/usr/bin/redis-check-rdb")
    link.parent.with_name("finished").touch()


async def from_conda_forge(package: str, version: str) -> None:
    import rattler  # large, and needed once

    prefix = cache() / f"{package}-{version}".rstrip("-.*")
    records = await rattler.solve(
        ["conda-forge"], [f"{package} {version}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, cache_dir=cache() / "packages", show_progress=False)
    (prefix / "finished").touch()
