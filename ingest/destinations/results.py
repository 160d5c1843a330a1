"""Records results: each attempt, and what becomes of its delivery. The caller holds the destination's lock."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ingest.db import sql
from ingest.db.script import Answer, Script
from ingest.destinations import claims
from ingest.destinations.circuit_breaker import NOW, CircuitBreaker
from ingest.destinations.messages import Result
from ingest.store import counts
from ingest.values.delivery import DeliveryOutcome as Outcome
from ingest.values.delivery import DeliveryState as State
from ingest.values.delivery import DeliveryTrigger as Trigger


class _Stored(NamedTuple):
    id: int
    token: int | None
    due_at: datetime | None
    failures: int
    returned_at: datetime | None


class _Next(NamedTuple):
    state: State
    # None keeps what the delivery has.
    trigger: str | None = None
    failures: int | None = None
    due_at: datetime | None = None
    reason: str = ""
    error: str = ""


_LOCK = (
    f"SELECT {', '.join(_Stored._fields)} FROM ingest_delivery WHERE id = ANY (%(ids)b::int8[]) ORDER BY id FOR UPDATE"
)
_RESULTS = sql.Rows(
    "result",
    "id int8, token int8, resends int4, revision int8, outcome text, trigger text, duration_ms float8, status int4,"
    "detail text, response text, state text, next_trigger text, failures int4, due_at timestamptz, reason text,"
    "error text",
)
_MOVED = "state, trigger, failures, due_at, owed_at, reason, error"
# The updates look their values up by id. As joins, they could be planned to read every row once for each result.
_RECORD = f"""
    WITH accepted AS (
        SELECT result.*, stream, aggregate_id, follows, owed_at,
               held.state AS old_state, held.trigger AS old_trigger, held.failures AS old_failures,
               -- The state changed while this one was in flight.
               result.state <> 'retrying' AND (held.revision > result.revision OR held.resends > result.resends)
               AS again
        FROM {_RESULTS}, LATERAL (
            SELECT token, due_at, stream, aggregate_id, follows, owed_at, state, trigger, failures, revision, resends
            FROM ingest_delivery WHERE id = result.id AND {NOW} IS NOT NULL OFFSET 0 FOR UPDATE
        ) AS held WHERE held.token = result.token AND held.due_at > {NOW}
    ), move (id, stream, aggregate_id, follows, outcome, old_state, {_MOVED}) AS (
        SELECT id, stream, aggregate_id, follows, outcome, old_state, state, coalesce(next_trigger, old_trigger),
               coalesce(failures, old_failures), due_at, owed_at, reason, error
        FROM accepted WHERE NOT again
        UNION ALL
        SELECT id, stream, aggregate_id, follows, outcome, old_state, 'pending', old_trigger, 0, {NOW}, {NOW}, '', ''
        FROM accepted WHERE again
    ), moved AS (
        UPDATE ingest_delivery AS d SET token = NULL, follows = NULL, processed_at = {NOW}, ({_MOVED}) = (
            SELECT {_MOVED} FROM jsonb_populate_record(
                NULL::ingest_delivery, (SELECT jsonb_object_agg(id, move) FROM move) -> d.id::text
            )
        ) WHERE id = ANY (ARRAY(SELECT id FROM move))
    ), dropped AS (
        DELETE FROM ingest_deliverysnapshot
        WHERE delivery_id = ANY (ARRAY(SELECT id FROM move WHERE state = 'delivered'))
    ), counted AS (
        INSERT INTO ingest_counterdelta (stream, at, name, amount)
        SELECT stream, {NOW}, name || %(at_destination)s, sum(amount) FROM move, LATERAL (
            VALUES (%(in_state)s || old_state, -1), (%(in_state)s || state, 1), (outcome, 1)
        ) AS delta (name, amount) GROUP BY stream, name HAVING sum(amount) <> 0
    ), next AS (
        SELECT asleep.id, CASE WHEN state = 'delivered' AND finished.id < asleep.id THEN finished.id END AS follows
        FROM move AS finished, LATERAL ({claims.NEXT_ASLEEP}) AS asleep
    ), woken AS (
        UPDATE ingest_delivery AS d SET due_at = {NOW},
            follows = least(follows, ((SELECT jsonb_object_agg(id, follows) FROM next) ->> d.id::text)::int8)
        WHERE id = ANY (ARRAY(SELECT id FROM next))
    )
    INSERT INTO ingest_deliveryattempt (
        destination, at, delivery_id, stream, revision, outcome, trigger, duration_ms, status, detail, response
    )
    SELECT %(name)s, {NOW}, id, stream, revision, outcome, trigger, duration_ms, status, detail, response FROM accepted
"""


def lock(script: Script, results: Sequence[Result]) -> Answer:
    return script.add(_LOCK, {"ids": sql.Array("int8", [result.message.delivery_pk for result in results])})


def record(breaker: CircuitBreaker, results: Sequence[Result], locked: Answer) -> set[int]:
    """Returns the deliveries whose result was accepted. A result is refused once its lease has run out."""
    stored = {row[0]: _Stored._make(row) for row in locked.rows}
    accepted = []
    for result in results:
        row = stored.get(result.message.delivery_pk)
        if row is None or row.token != result.message.token or row.due_at is None or row.due_at <= breaker.now:
            continue
        was_probing = breaker.is_probing
        breaker.observe(result)
        accepted.append((result, _after_result(breaker, row, result, was_probing)))
    _write(breaker.script, breaker.policy.name, accepted)
    return {result.message.delivery_pk for result, _ in accepted}


def record_successes(script: Script, name: str, results: Sequence[Result]) -> None:
    """For a healthy destination, where nothing has to be read first."""
    _write(script, name, [(result, _Next(State.DELIVERED)) for result in results])


def _write(script: Script, name: str, decided: Sequence[tuple[Result, _Next]]) -> None:
    rows = [
        (
            *(one.message.delivery_pk, one.message.token, one.message.resends, one.message.revision),
            *(one.outcome, one.message.trigger, one.duration_ms, one.status, one.detail, one.response, *after),
        )
        # The rows are locked in this order.
        for one, after in sorted(decided, key=lambda pair: pair[0].message.delivery_pk)
    ]
    if rows:
        names = {"name": name, "in_state": counts.in_state(""), "at_destination": counts.at("", name)}
        script.add(_RECORD, names | _RESULTS(rows))


def _after_result(breaker: CircuitBreaker, row: _Stored, result: Result, was_probing: bool) -> _Next:
    now, retry = breaker.now, breaker.policy.retry
    # One that has come back did arrive, even if its answer was lost.
    if result.outcome == Outcome.DELIVERED or row.returned_at:
        return _Next(State.DELIVERED)
    why = {"reason": result.outcome, "error": result.detail}
    if result.outcome == Outcome.RATE_LIMITED or (breaker.is_probing and result.outcome != Outcome.VALIDATION_FAILED):
        # The destination's trouble, not this message's, so it spends no retry.
        return _Next(State.RETRYING, Trigger.RETRY, row.failures, now, **why)
    failures = row.failures + 1
    is_rejected = result.outcome == Outcome.VALIDATION_FAILED
    is_final = is_rejected and (breaker.policy.blames_message(result.status) or not was_probing)
    if is_final or failures >= retry.attempts:
        return _Next(State.DEAD, None, failures, None, **why)
    if is_rejected:
        # Either may be at fault. The retry that it spends keeps a bad message from being a probe for ever.
        return _Next(State.RETRYING, Trigger.RETRY, failures, now, **why)
    delay = max(retry.delay(failures), result.retry_after or timedelta())
    return _Next(State.RETRYING, Trigger.RETRY, failures, now + delay, **why)
