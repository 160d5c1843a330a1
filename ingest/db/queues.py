"""Gives back the disk space that a backlog left behind in the queue tables.

Autovacuum frees that space only for reuse by the same table, and never makes an index smaller.
"""

from django.db import connection

from ingest.db import sql

TABLES = ("ingest_task", "ingest_event_pending", "ingest_event_waiting")
# A rewrite keeps writers out, so it is only for a table with so few rows and pages that it takes milliseconds.
MOST_ROWS, MOST_BYTES = 500, 16 << 20
# With its indexes, a table of that many rows needs less than this.
BLOATED_BYTES = 1 << 20

_HAS_TRAFFIC = "SELECT received_at > now() - interval '3 seconds' FROM ingest_event ORDER BY id DESC LIMIT 1"
# A rewrite would only copy the old rows. A standby's snapshot belongs to no database, and autovacuum's to no user.
_HAS_OLD_SNAPSHOT = """
    SELECT max(age(backend_xmin)) >= (SELECT age(xmin) FROM ingest_event ORDER BY id DESC LIMIT 1)
    FROM pg_stat_activity
    WHERE (datname = current_database() OR datname IS NULL) AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
"""


def shrink() -> None:
    """It acts only in a lull, and skips a table that is locked. Call it outside a transaction."""
    if sql.run(_HAS_TRAFFIC) == [(True,)] or sql.run(_HAS_OLD_SNAPSHOT) == [(True,)]:
        return
    for table in TABLES:
        if _size("pg_total_relation_size", table) < BLOATED_BYTES or _has_many_rows(table):
            continue
        if _size("pg_relation_size", table) > MOST_BYTES:
            _vacuum("TRUNCATE", table)
        if _size("pg_relation_size", table) <= MOST_BYTES:
            _vacuum("FULL", table)


def _size(function: str, table: str) -> int:
    return int(sql.run(f"SELECT {function}('{table}')")[0][0])


def _has_many_rows(table: str) -> bool:
    return bool(sql.run(f"SELECT 1 FROM {table} OFFSET {MOST_ROWS} LIMIT 1"))


def _vacuum(option: str, table: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"VACUUM ({option}, SKIP_LOCKED) {table}")
