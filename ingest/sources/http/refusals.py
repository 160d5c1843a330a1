"""A bounded record of the requests that were turned away."""

import logging
from datetime import timedelta

from django.db import Error
from django.utils import timezone

from ingest.db import sql
from ingest.models import Refusal
from ingest.store import counts
from ingest.values import safe_errors
from ingest.values.exact_json import shorten, storable_text

logger = logging.getLogger(__name__)

KEEP_FOR = timedelta(days=30)

_RECORD = f"""
    INSERT INTO ingest_refusal AS refusal (hour, stream, outcome, cause, count, first_at, last_at, last_path)
    -- Nothing was promised to the sender, so a flood of refusals need not wait for the disk.
    SELECT date_trunc('hour', %(now)s), %(stream)s, %(outcome)s, %(cause)s, 1, %(now)s, %(now)s, %(path)s
    FROM set_config('synchronous_commit', 'off', true)
    ON CONFLICT (hour, stream, outcome, cause)
    DO UPDATE SET count = refusal.count + 1, last_at = excluded.last_at, last_path = excluded.last_path,
        (runs, run_count, run_started_at) = (
            SELECT refusal.runs + is_new::int, CASE WHEN is_new THEN 1 ELSE refusal.run_count + 1 END,
                CASE WHEN is_new THEN excluded.last_at ELSE refusal.run_started_at END
            FROM coalesce({counts.last_at("%(stream)s", counts.HTTP)} > refusal.last_at, false) AS is_new
        )
"""


def record(stream: str, outcome: str, cause: str, path: str) -> None:
    """`cause` must be one of a few fixed texts, or the record is not bounded."""
    params = {"stream": stream, "outcome": outcome, "cause": cause, "path": storable_text(shorten(path, 200))}
    try:
        sql.run(_RECORD, params | {"now": timezone.now()})
    except Error as error:
        logger.warning("A refused request could not be recorded: %s", safe_errors.describe(error))


def prune() -> None:
    Refusal.objects.filter(hour__lt=timezone.now() - KEEP_FOR).delete()
