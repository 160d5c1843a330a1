"""Decides which old events can go without changing what a replay gives."""

from collections import defaultdict
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from django.utils import timezone

from ingest.apply import folds, queries
from ingest.apply.claims import MAX_BYTES, Batch
from ingest.apply.payloads import Payloads
from ingest.apply.stream_projector import BatchProjector
from ingest.db import sql
from ingest.db.time_limit import TimeLimit
from ingest.ordering import partial
from ingest.ordering.facts import Event, Position, Snapshot
from ingest.retention import superseded
from ingest.streams import Policy
from ingest.values.lifecycle import Staleness, State
from ingest.values.versions import encode

_MOST_AT_ONCE = 4000

# A dead letter stays until its cause has stopped counting it.
_IS_REMOVABLE = """
    state IN ('applied', 'stale', 'discarded') AND processed_at <= %(cutoff)s AND filed_at IS NULL AND (
        SELECT true FROM ingest_delivery
        WHERE event_id = event.id AND NOT sends_state
          AND (state || '' IN ('pending', 'retrying', 'dead') OR filed_at IS NOT NULL) LIMIT 1
    ) IS NULL
"""
_CANDIDATES = f"""
    SELECT {queries.EVENT}, (epoch, version) < (live.at_epoch, live.at_version) FROM ingest_event AS event
    LEFT JOIN LATERAL (
        SELECT epoch AS at_epoch, version AS at_version FROM ingest_projection
        WHERE stream = event.stream AND generation = %(generation)s AND aggregate_id = event.aggregate_id LIMIT 1
    ) AS live ON true
    WHERE id = ANY (%(ids)b::int8[]) AND {_IS_REMOVABLE} ORDER BY id
"""
_FIRST_EVENTS = f"""
    SELECT first.* FROM {queries.AGGREGATES}, LATERAL (
        SELECT {queries.EVENT}, {_IS_REMOVABLE} FROM ingest_event AS event
        WHERE stream = %(stream)s AND aggregate_id = wanted.aggregate_id AND version IS NOT NULL
        ORDER BY epoch, version FETCH FIRST (%(limit)s) ROWS WITH TIES
    ) AS first
"""
_ROWS = sql.Rows("b", "aggregate_id text, epoch int8, version text, state json, deleted bool, occurred_at timestamptz")
_SAVE = f"""
    INSERT INTO ingest_baseline (stream, at, pruned, {_ROWS.columns}) SELECT %(stream)s, %(now)s, true, * FROM {_ROWS}
    ON CONFLICT (stream, aggregate_id) DO UPDATE
    SET epoch = excluded.epoch, version = excluded.version, state = excluded.state, deleted = excluded.deleted,
        occurred_at = excluded.occurred_at, at = excluded.at, pruned = true
"""


class Plan(NamedTuple):
    # The state that each was found in.
    removable: dict[int, str]
    baselines: dict[str, Snapshot]


def plan(batch: Batch, old: dict[int, str], cutoff: datetime) -> Plan:
    policy, leased = batch.policy, {task.aggregate_id for task in batch.tasks}
    params = {"stream": policy.name, "generation": batch.generation, "cutoff": cutoff}
    rows = sql.run(_CANDIDATES, params | {"ids": sql.Array("int8", [pk for pk, id in old.items() if id in leased])})
    removable = {}
    folded: defaultdict[str, list[Event]] = defaultdict(list)
    for event, is_below_current in ((queries.to_event(row[:-1]), row[-1]) for row in rows):
        matters = event.aggregate_id and event.fingerprint and policy.projects(event.version, event.type)
        if not matters:
            removable[event.pk] = event.state
        elif policy.ordering != "latest":
            folded[event.aggregate_id].append(event)
        elif is_below_current and (event.state == State.DISCARDED or not partial.counts(policy, event)):
            removable[event.pk] = event.state
        elif is_below_current:
            folded[event.aggregate_id].append(event)
    if policy.ordering == "latest":
        return Plan(removable | superseded.among(batch, folded, cutoff), {})
    more = _fold(batch, _oldest_removable(params, list(folded)) if policy.ordering == "sequence" and folded else folded)
    return Plan(removable | more.removable, more.baselines)


def _oldest_removable(params: dict[str, object], aggregate_ids: list[str]) -> dict[str, list[Event]]:
    """A sequence can only lose its beginning, and that only up to the first version with an event that must stay."""
    limit = {"limit": max(50, _MOST_AT_ONCE // len(aggregate_ids))}
    found: defaultdict[str, list[Event]] = defaultdict(list)
    kept: dict[str, Position] = {}
    wanted = queries.AGGREGATES([(params["stream"], id) for id in aggregate_ids])
    for row in sql.run(_FIRST_EVENTS, params | limit | wanted):
        found[row[2]].append(event := queries.to_event(row[:-1]))
        if not row[-1]:
            kept.setdefault(event.aggregate_id, event.position)
    for id, position in kept.items():
        found[id] = [event for event in found[id] if event.position < position]
    return {id: events for id, events in found.items() if events}


def _fold(batch: Batch, events: dict[str, list[Event]]) -> Plan:
    """Fold the events into baselines. Those that the projector fails on, or has no time or room for, stay."""
    policy, found = batch.policy, Plan({}, {})
    aggregates = folds.at_baselines(policy.name, events, room=MAX_BYTES)
    states = {event.pk: event.state for own in events.values() for event in own}
    for id, aggregate in aggregates.items():
        aggregate.arrivals = [
            e for e in events[id] if e.fingerprint and (e.state == State.APPLIED or e.reason == Staleness.OLDER)
        ]
    payloads = Payloads(policy)
    payloads.prefetch(event for aggregate in aggregates.values() for event in aggregate.arrivals)
    with TimeLimit(policy.projector_timeout.total_seconds()) as limit:
        decisions = folds.fold(policy, aggregates, BatchProjector(batch, payloads, limit))
    for id, decision in zip(aggregates, decisions, strict=True):
        done = takewhile if policy.ordering == "sequence" else filter
        gone = done(lambda event: event.state in (State.APPLIED, State.STALE, State.DISCARDED), events[id])
        found.removable.update({event.pk: states[event.pk] for event in gone})
        if decision.current and decision.changed:
            found.baselines[id] = decision.current
    return found


def save_baselines(policy: Policy, baselines: dict[str, Snapshot]) -> None:
    # Under `none` a baseline has no version, since events with lower ones still apply.
    keeps_version = policy.ordering == "sequence"
    rows = [
        (id, new.epoch, encode(new.version) if keeps_version else None, new.state, new.deleted, new.occurred_at)
        for id, new in baselines.items()
    ]
    sql.run(_SAVE, {"stream": policy.name, "now": timezone.now()} | _ROWS(rows))
