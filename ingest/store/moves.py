"""Changes events' states, always together with their attempts and the counts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ingest.db import sql
from ingest.ordering.facts import Position, Verdict
from ingest.store import counts
from ingest.streams.config.tables import Retry
from ingest.values.lifecycle import MOVES, Outcome, Reason, State, Trigger
from ingest.values.versions import encode


class Overtaken(Exception):
    """Someone else changed the row since it was read. The transaction must be rolled back."""


class Parked(NamedTuple):
    """An aggregate's waiting events after a position, and what their attempt is to say."""

    after: Position | None
    detail: str


class Verdicts(NamedTuple):
    stream: str
    verdicts: Sequence[Verdict]
    retry: Retry


# The fields of `Verdict` in their order, the time of the next try, and the stream.
_VERDICTS = sql.Rows(
    "verdict",
    "event_id int8, before text, state text, reason text, outcome text, trigger text, detail text, trace text,"
    "failures int4, duration_ms float8, alone bool, error text, retry_at timestamptz, stream text",
)
_ERROR = f"""
    CASE WHEN verdict.state IN ('{State.RETRYING}', '{State.DEAD}', '{State.DISCARDED}')
    THEN coalesce(nullif(verdict.error, ''), verdict.detail) ELSE '' END
"""
_ATTEMPT = "outcome, trigger, duration_ms, detail"
# The first attempt that applies an event, or finds it stale, goes into the event's own row.
_ATTEMPT_IN_EVENT = ", ".join(
    f"attempt_{name} = CASE WHEN event.attempt_id IS NULL AND verdict.outcome IN ('applied', 'stale')"
    f" THEN verdict.{name} ELSE event.attempt_{name} END"
    for name in ("id", "at", "is_stale", "trigger", "duration_ms", "detail")
)
# So does the attempt that parks it on arrival. Any other gets a row.
_PARKED_IN_EVENT = ", ".join(
    f"parked_{name} = CASE WHEN event.parked_id IS NULL AND verdict.outcome = 'parked' AND verdict.trigger = 'first'"
    f" THEN verdict.{name} ELSE event.parked_{name} END"
    for name in ("id", "at", "detail")
)
_RECORD = f"""
    WITH verdict AS MATERIALIZED (
        SELECT nextval('ingest_attempt_id_seq') AS id, %(now)s::timestamptz AS at, outcome = 'stale' AS is_stale, *
        FROM {_VERDICTS}
    ), moved AS (
        UPDATE ingest_event AS event
        SET state = verdict.state, reason = verdict.reason, error = {_ERROR}, failures = verdict.failures,
            retry_at = verdict.retry_at, runs_alone = verdict.alone, processed_at = verdict.at,
            {_ATTEMPT_IN_EVENT}, {_PARKED_IN_EVENT}
        FROM verdict
        -- The ANY keeps the plan on the primary key even when the table's statistics are behind.
        WHERE event.id = ANY (%(verdict_event_id)b::int8[]) AND event.id = verdict.event_id
          AND event.state || '' = verdict.before AND event.state NOT IN ({{other_states}})
        RETURNING verdict.id IN (event.attempt_id, event.parked_id) AS is_in_event, verdict.id
    ), attempts AS (
        INSERT INTO ingest_attempt (stream, id, at, event_id, trace, {_ATTEMPT})
        SELECT stream, id, at, event_id, trace, {_ATTEMPT} FROM verdict
        WHERE id NOT IN (SELECT id FROM moved WHERE is_in_event)
    ), deltas AS ({counts.APPEND})
    SELECT count(*) FROM moved
"""
_STARTS = sql.Rows("start", "aggregate_id text, epoch int8, version text, detail text")
_MOVE_PARKED = f"""
    WITH moved AS (
        UPDATE ingest_event AS event
        SET state = %(state)s, reason = %(reason)s, processed_at = %(now)s,
            error = CASE %(state)s WHEN '{State.DEAD}' THEN start.detail ELSE '' END
        FROM {_STARTS}
        WHERE event.stream = %(stream)s AND event.aggregate_id = start.aggregate_id
          AND event.aggregate_id = ANY (%(start_aggregate_id)b::text[])
          AND (event.epoch, event.version) > (start.epoch, start.version)
          AND event.state IN ('retrying', 'parked', 'dead') AND event.state || event.reason = %(before)s
        RETURNING event.id, start.detail
    ), attempts AS (
        INSERT INTO ingest_attempt (stream, event_id, outcome, trigger, at, detail)
        SELECT %(stream)s, id, %(outcome)s, %(trigger)s, %(now)s, detail FROM moved
    )
    SELECT count(*) FROM moved
"""
_REOPEN = """
    UPDATE ingest_event SET state = 'pending', reason = '', error = '', failures = 0, passed = false
    WHERE id = ANY (%(ids)b::int8[]) AND state = 'dead' RETURNING 1
"""


def record(stream: str, verdicts: Sequence[Verdict], now: datetime, retry: Retry) -> None:
    record_all([Verdicts(stream, verdicts, retry)], now)


def record_all(streams: Iterable[Verdicts], now: datetime) -> None:
    """Write verdicts, provided that each event is still in the state that it was judged in."""
    rows: list[tuple[object, ...]] = []
    changes: dict[str, Counter[str]] = {}
    origins: dict[int, str] = {}
    for stream, verdicts, retry in streams:
        changes[stream] = _changes(verdicts)
        origins |= (own := {verdict.event_pk: verdict.before for verdict in reversed(verdicts)})
        if len(own) < len(verdicts):
            # Only an event's last verdict moves it, from the state in which the first found it.
            last = {verdict.event_pk: place for place, verdict in enumerate(verdicts)}
            verdicts = [
                v._replace(before=own[v.event_pk] if last[v.event_pk] == place else "")
                for place, v in enumerate(verdicts)
            ]
        rows += [(*v, now + retry.delay(v.failures) if v.state == State.RETRYING else None, stream) for v in verdicts]
    if not rows:
        return
    # Named in the statement's text, they let the planner leave out the partitions that hold none of these events.
    other_states = ", ".join(f"'{state}'" for state in sorted({"", *State} - {*origins.values()}))
    params = {"now": now} | _VERDICTS(rows) | counts.deltas(changes)
    if sql.run_join(_RECORD.format(other_states=other_states), params)[0][0] != len(origins):
        raise Overtaken


def _changes(verdicts: Sequence[Verdict]) -> Counter[str]:
    changes: Counter[str] = Counter()
    for (before, state, outcome), times in Counter((v.before, v.state, v.outcome) for v in verdicts).items():
        changes.update(moved(before, state, times))
        changes[outcome] += times
    return changes


def time_out_parked(stream: str, starts: Mapping[str, Parked], now: datetime) -> None:
    """Make dead letters of all that is parked in these aggregates, however much it is."""
    after = {"state": State.DEAD, "reason": Reason.GAP_TIMEOUT, "outcome": Reason.GAP_TIMEOUT}
    _move_parked(stream, starts, now, State.PARKED, after | {"before": State.PARKED, "trigger": Trigger.DEADLINE})


def park_again(stream: str, starts: Mapping[str, Parked], now: datetime) -> None:
    """Park these aggregates' `gap_timeout` letters again: they wait for a hold, or have been given more time."""
    after = {"state": State.PARKED, "reason": "", "outcome": Outcome.PARKED, "trigger": Trigger.RELEASE}
    _move_parked(stream, starts, now, State.DEAD, after | {"before": State.DEAD + Reason.GAP_TIMEOUT})


def _move_parked(
    stream: str, starts: Mapping[str, Parked], now: datetime, before: State, move: Mapping[str, str]
) -> None:
    if not starts:
        return
    params = {name: str(value) for name, value in move.items()} | {"stream": stream, "now": now}
    rows = [(id, *((at[0], encode(at[1]) or "") if at else (-1, "")), detail) for id, (at, detail) in starts.items()]
    if times := sql.run_join(_MOVE_PARKED, params | _STARTS(rows))[0][0]:
        counts.add(stream, {**moved(before, move["state"], times), move["outcome"]: times}, now)


def reopen(stream: str, pks: Sequence[int], now: datetime) -> None:
    """Send dead letters back to the workers, with a fresh retry budget."""
    if not pks:
        return
    if len(sql.run(_REOPEN, {"ids": sql.Array("int8", pks)})) != len(pks):
        raise Overtaken
    counts.add(stream, moved(State.DEAD, State.PENDING, len(pks)), now)


def moved(before: str, after: str, times: int = 1) -> Counter[str]:
    """The change in counts when events make a move, which must be one of the life cycle's."""
    if after not in MOVES[State(before)]:
        raise ValueError(f"an event cannot go from {before} to {after}")
    changes = Counter({counts.in_state(after): times})
    changes[counts.in_state(before)] -= times
    return changes
