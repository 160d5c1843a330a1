"""The order of the reads, and those that every batch needs: its states and its arrivals."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from ingest.apply import payloads, queries
from ingest.apply.claims import FEW_TASKS, MAX_BYTES, Batch
from ingest.apply.loading import holds, prefetch, versions
from ingest.apply.loading.loaded import Loaded, ask, from_lowest_arrival
from ingest.db import sql
from ingest.ordering import partial
from ingest.ordering.facts import Aggregate, Event, Snapshot
from ingest.store import erased
from ingest.streams import Policy
from ingest.values.lifecycle import State, Trigger
from ingest.values.versions import decode

_TRIGGERS = {str(trigger): trigger for trigger in Trigger}
_PENDING = (State.PENDING,)
_DUE_IN: dict[str, tuple[State, ...]] = {
    Trigger.RETRY: (State.RETRYING,),
    Trigger.CHOICE: (State.APPLIED, State.STALE),
    Trigger.WITHDRAWAL: (State.APPLIED,),
}


def load(batches: Sequence[Batch], now: datetime, supposed: Iterable[Event] | None = None) -> list[Loaded]:
    """A preview passes events as it supposes them to be, in place of their stored rows."""
    events = {event.pk: event for event in supposed or ()}
    every = [Loaded(batch, _aggregates(batch), events) for batch in batches]
    projected = [one for one in every if one.policy.projector_name is not None]
    _load_projections({one: supposed is None and _needs_state(one.policy) for one in projected}, MAX_BYTES)
    _load_arrivals(every, events)
    ordered = [one for one in projected if one.policy.ordering != "none"]
    regular = _regular(ordered)
    doubtful = {one.policy.name: one for one in every if one not in regular}
    for stream, id in erased.among_streams({stream: one.aggregates for stream, one in doubtful.items()}):
        doubtful[stream].erased.add(id)
    irregular = [one for one in ordered if one not in regular]
    holds.load_epochs_and_holds([one for one in irregular if one.policy.version_type == "counter"], now)
    versions.load_same_version(irregular)
    versions.load_past(ordered)
    for loaded in projected:
        for task in loaded.beyond_arrivals:
            if task.trigger == Trigger.BASELINE:
                loaded.aggregates[task.aggregate_id].is_rebased = True
    holds.load_parked([one for one in irregular if one.policy.ordering == "sequence"])
    payloads.prefetch({one.payloads: _likely_read(one) for one in projected})
    return every


def _aggregates(batch: Batch) -> dict[str, Aggregate]:
    """Longest waiting first, in case there is no time for all."""
    ids = dict.fromkeys(task.aggregate_id for task in sorted(batch.tasks))
    return {id: Aggregate(id, revision_floor=batch.revision_floor) for id in ids}


def _needs_state(policy: Policy) -> bool:
    """Under `latest` only a merge and a stale event's message need the old state."""
    return policy.ordering != "latest" or partial.merges(policy) or any(one.send == "events" for one in policy.sends_to)


def load_projections(policy: Policy, generation: int, aggregates: dict[str, Aggregate]) -> None:
    _load_projections({Loaded(Batch(policy, generation), aggregates, {}): True}, sys.maxsize)


def _load_projections(with_state: Mapping[Loaded, bool], room: int) -> None:
    """Once the states have filled `room` bytes, the other aggregates leave their batches. Their tasks stay queued."""
    wanted = {one: [(id, one.batch.generation, needs) for id in one.aggregates] for one, needs in with_state.items()}
    shrunk = set()
    for loaded, row in ask(queries.PROJECTIONS, queries.GENERATIONS, wanted, room=room):
        id, floor_epoch, floor_version, starts_deleted, pruned, epoch, version, revision, state, *rest = row
        if state is None:
            del loaded.aggregates[id]
            shrunk.add(loaded)
            continue
        aggregate = loaded.aggregates[id]
        aggregate.current = Snapshot(epoch, decode(version), revision, state.encode(), *rest)
        aggregate.has_baseline, aggregate.starts_deleted = floor_epoch is not None, bool(starts_deleted)
        aggregate.is_pruned = bool(pruned)
        aggregate.floor = (floor_epoch, decode(floor_version)) if floor_version else None
    for loaded in shrunk:
        loaded.batch.tasks = [task for task in loaded.batch.tasks if task.aggregate_id in loaded.aggregates]
        loaded.beyond_arrivals = [task for task in loaded.beyond_arrivals if task.aggregate_id in loaded.aggregates]


def _load_arrivals(every: list[Loaded], events: dict[int, Event]) -> None:
    pks = [task.event_pk for loaded in every for task in loaded.batch.tasks if task.event_pk]
    # Nearly all are pending, and each other partition would cost a look-up for every event.
    for statement in (queries.PENDING_EVENTS, queries.EVENTS):
        if pks := [pk for pk in pks if pk not in events]:
            events.update(
                (row[0], queries.to_event(row)) for row in sql.run(statement, {"ids": sql.Array("int8", pks)})
            )
    for loaded in every:
        for task in loaded.batch.tasks:
            event = events.get(task.event_pk or 0)
            if (
                event
                and event.trigger is None
                and event.aggregate_id == task.aggregate_id
                and _is_due(event, task.trigger)
            ):
                event.trigger = _TRIGGERS[task.trigger]
                loaded.aggregates[task.aggregate_id].arrivals.append(event)
                loaded.arrivals.append(event)


def _regular(batches: list[Loaded]) -> set[Loaded]:
    """A small batch's cost is in its statements, and one can show that up to seven others would find nothing."""
    small = [one for one in batches if not one.beyond_arrivals and len(one.batch.tasks) <= FEW_TASKS]
    wanted = {one: map(from_lowest_arrival, one.aggregates.values()) for one in small}
    return {*small} - {loaded for loaded, _ in ask(queries.IRREGULAR, queries.STARTS, wanted)}


def _likely_read(loaded: Loaded) -> Iterable[Event]:
    policy = loaded.policy
    needed = prefetch.payloads(policy, loaded.aggregates.values())
    if policy.sender and policy.sender.has_ids_per_origin:
        return dict.fromkeys([*needed, *loaded.arrivals, *versions.load_heads(loaded, loaded.arrivals)])
    return needed


def arrival(event_pk: int, trigger: str) -> Event | None:
    """The event of one task, unless the task is out of date."""
    for event in map(queries.to_event, sql.run(queries.EVENTS, {"ids": sql.Array("int8", [event_pk])})):
        if _is_due(event, trigger):
            event.trigger = Trigger(trigger)
            return event
    return None


def _is_due(event: Event, trigger: str) -> bool:
    """A task can outlive its purpose: an earlier batch may have released or replaced its event."""
    return event.state in _DUE_IN.get(trigger, _PENDING) or (trigger == Trigger.RELEASE and event.awaits_release)
