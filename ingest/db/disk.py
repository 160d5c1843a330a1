"""Finds out whether PostgreSQL could store an event, without storing one."""

import time

from django.db import OperationalError, transaction
from psycopg.errors import ConfigurationLimitExceeded, DiskFull

from ingest.db import sql

READ_ONLY, FULL = "it is read-only", "its disk is full"
# Anyone may ask /readyz, so a process writes the file at most this often.
_REMEMBER_SECONDS = 1.0
_checked_at, _was_full = -_REMEMBER_SECONDS, False

# On a full disk a small write still fits in some page. These rows spill into a new temporary file of a megabyte,
# which needs no privilege and leaves nothing behind.
_SPILL_BESIDE_THE_TABLES = "SELECT set_config('work_mem', '64kB', true), set_config('temp_tablespaces', '', true)"
_SPILL = "SELECT count(*) FROM unnest(array_fill(repeat('x', 1000), ARRAY[1000]))"


def write_problem() -> str:
    """Empty if there is none. Raises if PostgreSQL is away."""
    if sql.run("SELECT current_setting('transaction_read_only')::bool")[0][0]:
        return READ_ONLY
    return FULL if is_full() else ""


def is_full() -> bool:
    global _checked_at, _was_full
    if time.monotonic() - _checked_at >= _REMEMBER_SECONDS:
        _was_full, _checked_at = not _can_spill(), time.monotonic()
    return _was_full


def _can_spill() -> bool:
    try:
        with transaction.atomic():
            sql.run(_SPILL_BESIDE_THE_TABLES)
            sql.run(_SPILL)
            # In a caller's transaction, the settings would otherwise last until its end.
            transaction.set_rollback(True)
    except OperationalError as error:
        # A low temp_file_limit says nothing about the disk.
        if not isinstance(error.__cause__, DiskFull | ConfigurationLimitExceeded):
            raise
        return not isinstance(error.__cause__, DiskFull)
    return True
