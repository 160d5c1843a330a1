"""Runs a data migration over a large table in batches, and logs how far it is."""

import logging
import time
from typing import Any

from django.db import migrations
from django.db.backends.base.base import BaseDatabaseWrapper

logger = logging.getLogger(__name__)

PAGES_PER_BATCH = 1000
SECONDS_BETWEEN_REPORTS = 5
# Each vacuum lets later batches reuse the space of earlier ones, so the table grows by about this share.
VACUUM_EVERY = 0.2

_PAGES = "SELECT pg_relation_size(%s::regclass) / current_setting('block_size')::int"


def operation(table: str, statement: str) -> migrations.RunPython:
    """`run`, for a migration with `atomic = False`, in which each batch commits."""

    def forwards(apps: Any, editor: Any) -> None:
        run(editor.connection, table, statement)

    return migrations.RunPython(forwards, migrations.RunPython.noop)


def run(connection: BaseDatabaseWrapper, table: str, statement: str) -> None:
    """Execute the statement for each range of the table's pages, which `{batch}` in its WHERE clause stands for.

    It must skip the rows that it has done, so that a run that was interrupted can be repeated.
    Nothing else may write to the table meanwhile.
    """
    with connection.cursor() as cursor:
        cursor.execute(_PAGES, [table])
        [(pages,)] = cursor.fetchall()
        if is_large := pages > PAGES_PER_BATCH:
            logger.info("Migrating %s: 0%%", table)
        reported_at, vacuumed_to = time.monotonic(), 0
        for first in range(0, pages, PAGES_PER_BATCH):
            end = min(first + PAGES_PER_BATCH, pages)
            cursor.execute(statement.replace("{batch}", f"(ctid >= '({first},0)' AND ctid < '({end},0)')"))
            has_left_space = cursor.rowcount > 0 and end - vacuumed_to >= pages * VACUUM_EVERY
            if is_large and has_left_space and not connection.in_atomic_block:
                cursor.execute(f"VACUUM {table}")
                vacuumed_to = end
            if is_large and (end == pages or time.monotonic() - reported_at >= SECONDS_BETWEEN_REPORTS):
                logger.info("Migrating %s: %d%%", table, 100 * end // pages)
                reported_at = time.monotonic()
