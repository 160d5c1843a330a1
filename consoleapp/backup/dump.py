"""Writes a backup."""

import os
import subprocess
import tempfile
from pathlib import Path

from django.db import connection

from consoleapp.backup import tools
from consoleapp.embedded import SetupError
from ingest.db import sql
from ingest.models import Event

_MAGIC = b"PGDMP"
# A hosted database comes with tables of its provider's. One of Inorder's own that cannot be read must fail the backup.
_UNREADABLE = """
    SELECT format('%I.%I', nspname, relname) FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'S', 'm') AND nspname !~ '^(pg_|information_schema$)'
    AND relowner <> (SELECT relowner FROM pg_class WHERE oid = 'ingest_event'::regclass)
    AND NOT (nspname = current_schema() AND relname ~ '^(ingest|consoleapp|auth|django)_')
    AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
             AND NOT row_security_active(c.oid))
"""


def save(file: Path) -> None:
    """One snapshot of a database that may be in use. The file appears whole or not at all, for its owner alone."""
    if Event._meta.db_table not in connection.introspection.table_names():
        raise SetupError("This database has no tables of Inorder's. Check INORDER_DATA and DATABASE_URL.")
    command, env = tools.aimed("pg_dump")
    command += [f"--exclude-table={name}" for (name,) in sql.run(_UNREADABLE)]
    try:
        if file.exists() and not _may_replace(file):
            raise SetupError(f"{file} exists and is no backup, so it was left as it is. Name another file.")
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            # Large objects are restored in transactions of their own, and Inorder has none.
            command += ["--format=custom", "--no-blobs", f"--file={draft}"]
            if (done := subprocess.run(command, env=env, capture_output=True, text=True)).returncode:
                raise SetupError(f"No backup was written: {done.stderr.strip()}")
            draft.replace(file)
        _sync(file.parent)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None


def _may_replace(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as old:
        return old.read(len(_MAGIC)) in (_MAGIC, b"")


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
