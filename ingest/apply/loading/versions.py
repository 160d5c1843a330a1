"""What is known of the arrivals' versions: the events that had them before, and what operators decided."""

from collections.abc import Iterable

from ingest.apply import queries
from ingest.apply.loading.loaded import START, Loaded, Row, ask, from_lowest_arrival
from ingest.db import sql
from ingest.models import OperatorDecision
from ingest.ordering import partial
from ingest.ordering.facts import Aggregate, Event, Removed, Span
from ingest.values.lifecycle import Trigger
from ingest.values.versions import decode, encode

_MANY_ARRIVALS = 8


def load_same_version(batches: list[Loaded]) -> None:
    ahead = _with_only_new_versions(batches)
    doubtful = {one: _positions(one, (e for e in one.arrivals if e.aggregate_id not in ahead[one])) for one in batches}
    for loaded, row in ask(queries.SAME_VERSION, queries.POSITIONS, doubtful):
        other = loaded.event(row)
        loaded.aggregates[other.aggregate_id].same_version.append(other)
    note(ask(queries.DECISIONS_AT, queries.POSITIONS, {one: _positions(one, _contested(one)) for one in batches}))
    tied = {one: [(id, *START, 0) for id in _may_need_old_ties(one)] for one in batches if one.policy.has_ties}
    note(ask(queries.DECISIONS_AHEAD, queries.STARTS, tied))


def _with_only_new_versions(batches: list[Loaded]) -> dict[Loaded, set[str]]:
    """Of the aggregates with many arrivals: one look-up can show that none of their versions has come before."""
    found: dict[Loaded, set[str]] = {one: set() for one in batches}
    wanted = {
        loaded: [from_lowest_arrival(one) for one in loaded.aggregates.values() if len(one.arrivals) >= _MANY_ARRIVALS]
        for loaded in batches
    }
    for loaded, (id,) in ask(queries.NOTHING_DECIDED_FROM, queries.STARTS, wanted):
        found[loaded].add(id)
    return found


def _positions(loaded: Loaded, events: Iterable[Event]) -> Iterable[Row]:
    """The tasks come in order of aggregate, in which each look-up finds the last one's index pages at hand."""
    return dict.fromkeys(
        (event.aggregate_id, event.epoch, encode(event.version), (current and current.event_pk) or 0)
        for event in events
        for current in [loaded.aggregates[event.aggregate_id].current]
    )


def _contested(loaded: Loaded) -> list[Event]:
    asked = [event for event in loaded.arrivals if event.trigger != Trigger.FIRST] if loaded.beyond_arrivals else []
    return asked + [event for one in loaded.aggregates.values() if one.same_version for event in one.arrivals]


def _may_need_old_ties(loaded: Loaded) -> Iterable[str]:
    """A tie of any version may lie under a partial snapshot, or be what a withdrawal falls back to."""
    if partial.is_used(loaded.policy):
        return loaded.aggregates
    return [event.aggregate_id for event in loaded.arrivals if event.trigger == Trigger.WITHDRAWAL]


def note(decisions: Iterable[tuple[Loaded, Row]]) -> None:
    for loaded, (id, number, kind, epoch, first, last, event_pk) in sorted(decisions, key=lambda found: found[1][1]):
        if kind == OperatorDecision.Kind.CHOOSE:
            loaded.aggregates[id].chosen[event_pk] = number
        elif kind == OperatorDecision.Kind.NO_RESET:
            loaded.aggregates[id].no_reset.add(event_pk)
        else:
            loaded.aggregates[id].given_up.append(Span(epoch, decode(first), decode(last)))


def load_past(batches: list[Loaded]) -> None:
    """What only the events at or below their aggregate's version need."""
    late = {loaded: [event for one in loaded.aggregates.values() for event in _late(one)] for loaded in batches}
    wanted = {one: {(e.aggregate_id, e.epoch, encode(e.version), 0) for e in late[one]} for one in batches}
    for loaded, (id, epoch, version, *rest) in ask(queries.REMOVED, queries.POSITIONS, wanted):
        aggregate = loaded.aggregates[id]
        aggregate.removed = [*aggregate.removed, Removed((epoch, decode(version)), *rest)]
    for loaded in batches:
        if partial.is_used(loaded.policy):
            load_heads(loaded, late[loaded])


def _late(aggregate: Aggregate) -> list[Event]:
    if aggregate.current is None or aggregate.current.version is None:
        return []
    reached = aggregate.current.position
    return [event for event in aggregate.arrivals if event.version is not None and event.position <= reached]


def load_heads(loaded: Loaded, arrivals: list[Event]) -> list[Event]:
    pks = [now.event_pk for one in arrivals if (now := loaded.aggregates[one.aggregate_id].current) and now.event_pk]
    heads = list(map(loaded.event, sql.run(queries.EVENTS, {"ids": sql.Array("int8", pks)}))) if pks else []
    for head in heads:
        if head.aggregate_id in loaded.aggregates:
            loaded.aggregates[head.aggregate_id].head = head
    return heads
