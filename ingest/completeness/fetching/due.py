"""Which of a stream's gaps are next to be fetched, and when."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from ingest.completeness.fetching import actions, pace
from ingest.db import sql
from ingest.models import Gap
from ingest.models.fetching import FetchPace
from ingest.ordering.facts import Span
from ingest.streams import Policy
from ingest.values.versions import encode

_PROBED_AMONG = 1000

# As `actions.fetchable` and `actions.running_streams`.
_FETCHABLE = "stream = %(stream)s AND closed_at IS NULL AND NOT skipped AND state <> 'held'"
_RUNNING = """
    SELECT FROM ingest_stream
    WHERE name = %(stream)s AND policy_digest = %(digest)s
      AND paused_at IS NULL AND NOT unsettled AND NOT is_removed
"""
_FIRST = f"""(
    (SELECT id, opened_at + %(wait)s::interval AS at FROM ingest_gap
     WHERE {_FETCHABLE} AND fetch_at IS NULL ORDER BY opened_at LIMIT %(most)s)
    UNION ALL
    (SELECT id, fetch_at FROM ingest_gap WHERE {_FETCHABLE} AND fetch_at IS NOT NULL ORDER BY fetch_at LIMIT %(most)s)
) AS first"""
_NEXT = f"""
    SELECT (SELECT min(at) FROM {_FIRST}),
           next_slot, quiet_until, probe_at, coalesce(failures, 0), coalesce(leases, '{{}}')::text
    FROM ({_RUNNING}) AS running LEFT JOIN ingest_fetchpace ON stream = %(stream)s
"""
# A probe picks at random, since the oldest may all be gaps of aggregates that the producer fails on.
_LOCK = f"""
    SELECT * FROM ingest_gap WHERE id = ANY (ARRAY(
        SELECT id FROM {_FIRST} WHERE at <= %(now)s AND EXISTS ({_RUNNING})
        ORDER BY CASE WHEN %(is_probe)s AND at <> %(at_once)s THEN random() ELSE 0 END, at, id LIMIT %(room)s
    )) AND ({_FETCHABLE}) IS TRUE ORDER BY id FOR UPDATE SKIP LOCKED
"""
_WANTED = sql.Rows("wanted", "aggregate_id text, epoch int8, first text, last text")
# The queue has no index by aggregate, so it is read once.
_PENDING = f"""
    WITH pending AS MATERIALIZED (
        SELECT aggregate_id, epoch, version, received_at FROM ingest_event
        WHERE stream = %(stream)s AND state = 'pending' AND aggregate_id = ANY (%(wanted_aggregate_id)b::text[])
    )
    SELECT aggregate_id, min(received_at) FROM {_WANTED} JOIN pending USING (aggregate_id, epoch)
    WHERE version BETWEEN first AND last GROUP BY aggregate_id
"""
_TIMES = sql.Rows("due", "gap_id int8, at timestamptz")
_SET_TIMES = f"UPDATE ingest_gap SET fetch_at = at FROM {_TIMES} WHERE id = gap_id AND stream = %(stream)s"


def next_at(policy: Policy) -> datetime | None:
    rows = sql.run(_NEXT, _of(policy) | {"most": 1}, keep_plan=True)
    if not rows or rows[0][0] is None:
        return None
    at: datetime
    at, slot, quiet_until, probe_at, failures, leases = rows[0]
    producer = FetchPace(next_slot=slot, quiet_until=quiet_until, probe_at=probe_at, failures=failures)
    producer.leases = json.loads(leases)
    return max(at, pace.opens_at(producer) or at)


def lock(policy: Policy, room: int, now: datetime, is_probe: bool) -> list[Gap]:
    how = {"most": _PROBED_AMONG if is_probe else room, "is_probe": is_probe, "at_once": actions.AT_ONCE}
    return list(Gap.objects.raw(_LOCK, _of(policy) | how | {"room": room, "now": now}))


def pending_since(stream: str, gaps: Sequence[Gap], chosen: Mapping[int, Span]) -> dict[str, datetime]:
    """By aggregate, for those with a missing event that is stored, and waits for a worker."""
    wanted = [
        (gap.aggregate_id, epoch, encode(gap.first if gap.epoch == epoch else first), encode(last))
        for gap in gaps
        if gap.pk in chosen
        for epoch, first, last in [chosen[gap.pk]]
    ]
    return dict(sql.run_join(_PENDING, _WANTED(wanted) | {"stream": stream}))


def set_times(stream: str, times: Mapping[int, datetime]) -> None:
    """By gap. The caller has locked them."""
    sql.run(_SET_TIMES, _TIMES(list(times.items())) | {"stream": stream})


def _of(policy: Policy) -> dict[str, object]:
    assert policy.fetch
    return {"stream": policy.name, "digest": policy.digest, "wait": policy.fetch.wait_under(policy)}
