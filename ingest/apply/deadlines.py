"""Turns retries and gap deadlines that have come due into tasks. Two processes may run it at once."""

from collections.abc import Mapping
from datetime import datetime

from ingest.db import skip_scan, sql
from ingest.store import fetch_holds, import_holds
from ingest.streams import Policy
from ingest.values.lifecycle import Trigger

_WITH_OPEN_GAPS = skip_scan.streams("ingest_gap", "clock_started_at", "state = 'open'")
_WAITING = f"""
    SELECT ARRAY({_WITH_OPEN_GAPS}), (SELECT min(retry_at) FROM ingest_event_waiting WHERE retry_at IS NOT NULL)
"""
_TIMEOUTS = sql.Rows("policy", "stream text, overdue timestamptz")
_QUEUE = f"""
    WITH retries AS (
        UPDATE ingest_event_waiting SET retry_at = NULL WHERE id = ANY (ARRAY(
            SELECT id FROM ingest_event_waiting WHERE retry_at <= %(now)s
            ORDER BY retry_at LIMIT 10000 FOR UPDATE SKIP LOCKED
        ))
        RETURNING stream, aggregate_id, id, size, runs_alone
    )
    INSERT INTO ingest_task (stream, aggregate_id, event_id, size, batch_limit, trigger)
    SELECT stream, aggregate_id, id, size, CASE WHEN runs_alone THEN 1 END, '{Trigger.RETRY}' FROM retries
    UNION ALL
    SELECT policy.stream, aggregate_id, NULL, 0, NULL, '{Trigger.DEADLINE}' FROM {_TIMEOUTS}, LATERAL (
        SELECT aggregate_id FROM ingest_gap AS gap
        WHERE stream = policy.stream AND state = 'open' AND clock_started_at <= policy.overdue AND NOT of_head
          AND NOT {fetch_holds.HELD.format(stream="policy.stream", overdue="policy.overdue")}
          -- Any batch for the aggregate looks at its deadline.
          AND (SELECT 1 FROM ingest_task WHERE stream = gap.stream AND aggregate_id = gap.aggregate_id LIMIT 1) IS NULL
        ORDER BY clock_started_at LIMIT 10000
    ) AS due
"""


def queue_due(policies: Mapping[str, Policy], now: datetime) -> None:
    [(with_gaps, next_retry)] = sql.run(_WAITING)
    if not with_gaps and (next_retry is None or next_retry > now):
        return
    waiting = [policies[name] for name in with_gaps if name in policies]
    sequences = [(policy.name, now - policy.gap_timeout) for policy in waiting if policy.ordering == "sequence"]
    imports = import_holds.clock_starts(name for name, _ in sequences)
    running = [(name, overdue) for name, overdue in sequences if imports.get(name, overdue) <= overdue]
    sql.following_moved_rows(lambda: sql.run(_QUEUE, {"now": now} | _TIMEOUTS(running)))
