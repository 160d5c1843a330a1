"""The reads of batches. Each is one statement, whatever their size and however many streams they belong to.

Every look-up is a LATERAL subquery with a LIMIT, which the planner can only run through its index,
even while the statistics still describe an empty table. Each has an ORDER BY that only the right index can give.
A condition on `state` leaves out the other states' partitions; `state || ''` keeps the planner off the index on state.
"""

from collections.abc import Sequence
from typing import Any

from ingest.db import sql
from ingest.db.skip_scan import any_in_streams
from ingest.ordering.facts import Event
from ingest.ordering.ties import MOST_COMPARED
from ingest.store import erased, fetch_holds
from ingest.values.versions import decode

# In the order of `ordering.facts.Event`.
EVENT = (
    "id, external_id, aggregate_id, epoch, version, type, deleted, fingerprint, size, occurred_at, received_at,"
    " state, reason, failures"
)
_OF_AGGREGATE = "stream = wanted.stream AND aggregate_id = wanted.aggregate_id"
# Unreadable events, unclaimed ids and what no rule has looked at are no part of an aggregate's history.
_IN_HISTORY = "fingerprint IS NOT NULL AND reason NOT IN ('id_conflict', 'unjudged')"
IS_WAITING = f"""
    state IN ('retrying', 'parked', 'dead') AND {_IN_HISTORY} AND version IS NOT NULL
    AND reason NOT IN ('version_conflict', 'version_reset', 'arrived_after_skip')
"""

EVENTS = f"SELECT {EVENT} FROM ingest_event WHERE id = ANY (%(ids)b::int8[])"
PENDING_EVENTS = f"SELECT {EVENT} FROM ingest_event_pending WHERE id = ANY (%(ids)b::int8[])"

AGGREGATES = sql.Rows("wanted", "stream text, aggregate_id text")
GENERATIONS = sql.Rows("wanted", "stream text, aggregate_id text, generation int8, with_state bool")
DEADLINES = sql.Rows("wanted", "stream text, aggregate_id text, overdue timestamptz")
POSITIONS = sql.Rows("wanted", "stream text, aggregate_id text, epoch int8, version text, holder int8")
STARTS = sql.Rows("wanted", "stream text, aggregate_id text, epoch int8, version text, length int8")
_WHOSE = "wanted.stream, wanted.aggregate_id"

# NULL once the states before it have used up the room.
STATE_THAT_FITS = (
    "CASE WHEN sum(state_size) OVER (ROWS UNBOUNDED PRECEDING) - state_size < %(room)s THEN state::text END"
)
PROJECTIONS = f"""
    SELECT {_WHOSE}, start.*, found.epoch, found.version, revision,
           CASE WHEN with_state THEN {STATE_THAT_FITS} ELSE '' END, found.deleted, event_id, void, tied, occurred_at
    FROM {GENERATIONS} JOIN LATERAL (
        SELECT epoch, version, revision, state, state_size * with_state::int AS state_size, deleted, event_id, void,
            tied, occurred_at
        FROM ingest_projection WHERE {_OF_AGGREGATE} AND generation = wanted.generation LIMIT 1
    ) AS found ON true
    LEFT JOIN LATERAL (
        SELECT epoch, version, deleted, pruned FROM ingest_baseline
        WHERE {_OF_AGGREGATE} AND {any_in_streams("ingest_baseline")} LIMIT 1
    ) AS start ON true
"""
_HOLDING = "state IN ('dead', 'parked') AND reason IN ('version_conflict', 'version_reset', 'unjudged')"
HOLDS = f"""
    SELECT {_WHOSE}, kind, found.id
    FROM {AGGREGATES}, unnest(ARRAY['version_conflict', 'version_reset', 'unjudged']) AS kind, LATERAL (
        SELECT id FROM ingest_event WHERE {_OF_AGGREGATE} AND {_HOLDING} AND reason = kind AND NOT passed
        ORDER BY aggregate_id, reason LIMIT 1
    ) AS found
    WHERE {any_in_streams("ingest_event", _HOLDING, "aggregate_id, reason")}
"""
_OPEN_GAP = f"ingest_gap AS gap WHERE {_OF_AGGREGATE} AND closed_at IS NULL AND NOT of_head LIMIT 1"
GAPS = f"""
    SELECT {_WHOSE}, pending.epoch, pending.version, gap.* FROM {DEADLINES}
    JOIN LATERAL (SELECT id, state, epoch, first, last, holder_id, {fetch_holds.CLOCK} FROM {_OPEN_GAP}) AS gap ON true
    LEFT JOIN LATERAL (
        SELECT epoch, version FROM ingest_event_pending
        WHERE (gap.state = 'timed_out' OR gap.clock_started_at <= wanted.overdue) AND {_OF_AGGREGATE}
          AND (epoch, version) >= (gap.epoch, gap.first) AND id <> ALL (%(arrivals)b::int8[])
        ORDER BY epoch, version LIMIT 1
    ) AS pending ON true
"""

SAME_VERSION = f"""
    SELECT wanted.stream, found.* FROM {POSITIONS}, LATERAL (
        SELECT * FROM (
            SELECT {EVENT} FROM ingest_event
            WHERE {_OF_AGGREGATE} AND epoch = wanted.epoch AND version BETWEEN wanted.version AND wanted.version
              AND state <> 'pending' AND {_IN_HISTORY}
            ORDER BY version OFFSET 0
        ) AS others
        -- A producer whose version is stuck makes any number of these. Those that still count come first.
        ORDER BY id = wanted.holder DESC, reason IN ('repeat', 'replaced', 'lost_tie', 'version_conflict'), id DESC
        LIMIT {MOST_COMPARED}
    ) AS found
"""
_DECIDED_FROM = f"""
    SELECT true FROM ingest_event
    WHERE {_OF_AGGREGATE} AND (epoch, version) >= (wanted.epoch, wanted.version) AND state <> 'pending'
    ORDER BY epoch, version LIMIT 1
"""
NOTHING_DECIDED_FROM = f"SELECT {_WHOSE} FROM {STARTS} WHERE ({_DECIDED_FROM}) IS NULL"
# Aggregates with a decision, a gap, an event that waits or is dead, a decided event from here on, or an erasure.
IRREGULAR = f"""
    SELECT wanted.stream FROM {STARTS} WHERE coalesce(
        (SELECT true FROM ingest_operatordecision WHERE {_OF_AGGREGATE} ORDER BY epoch, last LIMIT 1),
        (SELECT true FROM {_OPEN_GAP}),
        (
            SELECT true FROM ingest_event WHERE {_OF_AGGREGATE} AND state IN ('retrying', 'parked', 'dead')
            ORDER BY epoch, version LIMIT 1
        ),
        ({_DECIDED_FROM}),
        ({erased.OF_WANTED})
    )
"""
PARKED = f"""
    SELECT wanted.stream, found.* FROM {STARTS}, LATERAL (
        SELECT {EVENT} FROM ingest_event
        WHERE {_OF_AGGREGATE} AND (epoch, version) > (wanted.epoch, wanted.version) AND {IS_WAITING}
        ORDER BY epoch, version FETCH FIRST (wanted.length) ROWS WITH TIES
    ) AS found
"""
_DECISIONS = f"SELECT id, kind, epoch, first, last, event_id FROM ingest_operatordecision WHERE {_OF_AGGREGATE}"
DECISIONS_AHEAD = f"""
    SELECT {_WHOSE}, found.* FROM {STARTS}, LATERAL (
        {_DECISIONS} AND (epoch, last) > (wanted.epoch, wanted.version) AND kind <> 'reset' OFFSET 0
    ) AS found
"""
DECISIONS_AT = f"""
    SELECT {_WHOSE}, found.* FROM {POSITIONS}, LATERAL (
        {_DECISIONS} AND epoch = wanted.epoch AND last = wanted.version AND kind <> 'give_up' OFFSET 0
    ) AS found
"""
# At each position, and the aggregate's highest. After a change of `version_type`, older ones cannot be compared.
_REMOVED = f"""
    SELECT epoch, version, fingerprint, occurred_at FROM ingest_removedevent
    WHERE {_OF_AGGREGATE} AND left(version, 1) = left(wanted.version, 1)
"""
REMOVED = f"""
    SELECT DISTINCT {_WHOSE}, found.* FROM {POSITIONS}, LATERAL (
        ({_REMOVED} AND epoch = wanted.epoch AND version = wanted.version LIMIT 1)
        UNION ALL ({_REMOVED} ORDER BY epoch DESC, version DESC LIMIT 1)
    ) AS found
    WHERE {any_in_streams("ingest_removedevent")}
"""

_HISTORY = f"""
    SELECT {EVENT} FROM ingest_event_done WHERE stream = %(stream)s AND aggregate_id = %(aggregate)s AND {_IN_HISTORY}
"""
# An event that was stale for being older counts once its stream's ordering has changed to one that folds them all.
_FOLDED = "(state || '' = 'applied' OR reason = 'older')"
_PLACE = "(%(epoch)s, %(version)s, %(id)s)"
HISTORY_PAGE = f"""
    {_HISTORY} AND {_FOLDED} AND version IS NOT NULL AND (epoch, version, id) > {_PLACE}
    ORDER BY epoch, version, id LIMIT 500
"""
NEWEST_PAGE = f"""
    {_HISTORY} AND version IS NOT NULL AND (epoch, version, id) < {_PLACE}
    ORDER BY epoch DESC, version DESC, id DESC LIMIT 50
"""
# Under `none` an event need have no version.
UNORDERED_PAGE = f"{_HISTORY} AND {_FOLDED} AND id + 0 > %(id)s ORDER BY id + 0 LIMIT 5000"
BASELINE_STATE = "SELECT state::text FROM ingest_baseline WHERE stream = %(stream)s AND aggregate_id = %(aggregate)s"


def to_event(row: Sequence[Any]) -> Event:
    event = Event(*row)
    event.version = decode(row[4])
    return event
