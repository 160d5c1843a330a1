"""What holds an aggregate up: resets, conflicts and gaps, and the events that are parked behind them."""

from datetime import datetime

from ingest.apply import queries
from ingest.apply.loading import versions
from ingest.apply.loading.loaded import START, Loaded, StoredGap, ask
from ingest.db import sql
from ingest.ordering.facts import Aggregate, Blockage, Span
from ingest.ordering.resets import epoch_of
from ingest.store import epochs, import_holds
from ingest.values.lifecycle import UNJUDGED, GapState, Reason, State
from ingest.values.versions import decode, encode

# How many waiting events are loaded for one aggregate, and about how many for all together.
MOST_PARKED = 1000
_ALL_PARKED = 25_000


def load_epochs_and_holds(batches: list[Loaded], now: datetime) -> None:
    _place_in_epochs(batches)
    wanted, held = {loaded: zip(loaded.aggregates) for loaded in batches}, set()
    for loaded, (id, reason, event_pk) in ask(queries.HOLDS, queries.AGGREGATES, wanted):
        held.add(loaded)
        if reason == UNJUDGED:
            loaded.aggregates[id].has_unjudged = True
        else:
            setattr(loaded.aggregates[id], "reset_pk" if reason == Reason.VERSION_RESET else "conflict_pk", event_pk)
    _load_gaps([one for one in batches if one.policy.ordering == "sequence" or one in held or one.beyond_arrivals], now)


def _place_in_epochs(batches: list[Loaded]) -> None:
    by_stream = {loaded.policy.name: loaded for loaded in batches}
    resets = epochs.of_streams({stream: loaded.aggregates for stream, loaded in by_stream.items()})
    for (stream, id), boundaries in resets.items():
        loaded = by_stream[stream]
        for event in loaded.aggregates[id].arrivals:
            epoch = epoch_of(event.epoch, event.occurred_at or event.received_at, boundaries)
            if epoch != event.epoch and event.state == State.PENDING:
                event.epoch = loaded.new_epochs[event.pk] = epoch


def _load_gaps(batches: list[Loaded], now: datetime) -> None:
    overdue = {loaded: now - loaded.policy.gap_timeout for loaded in batches}
    wanted = {loaded: [(id, at) for id in loaded.aggregates] for loaded, at in overdue.items()}
    arrivals = sql.Array("int8", [event.pk for loaded in batches for event in loaded.arrivals])
    gaps = list(ask(queries.GAPS, queries.DEADLINES, wanted, arrivals=arrivals))
    with_late = {loaded.policy.name for loaded, row in gaps if row[-1] <= overdue[loaded]}
    clock_starts = import_holds.clock_starts(with_late) if with_late else {}
    for loaded, (id, pending_epoch, pending_version, gap_pk, *gap) in gaps:
        aggregate = loaded.aggregates[id]
        state, epoch, first, last, holder_pk, started_at = gap
        missing = Span(epoch, decode(first), decode(last)) if first else None
        aggregate.blockage = Blockage(GapState(state), missing, holder_pk)
        is_late = started_at <= overdue[loaded] and clock_starts.get(loaded.policy.name, started_at) <= overdue[loaded]
        aggregate.overdue = bool(missing) and (state == GapState.TIMED_OUT or is_late)
        aggregate.first_pending = (pending_epoch, decode(pending_version)) if pending_version else None
        loaded.gaps[id] = StoredGap(gap_pk, started_at)


def load_parked(batches: list[Loaded]) -> None:
    """Where the gap cannot close, only the first parked event is loaded, so the others cost nothing."""
    movers = {loaded: _movers(loaded) for loaded in batches}
    longest = min(MOST_PARKED, _ALL_PARKED // max(sum(map(len, movers.values())), 1))
    wanted = {
        loaded: [(id, *_stored_position(one), longest + 1 if id in ids else 2) for id, one in loaded.aggregates.items()]
        for loaded, ids in movers.items()
    }
    for loaded, row in ask(queries.PARKED, queries.STARTS, wanted):
        aggregate, length = loaded.aggregates[row[2]], longest if row[2] in movers[loaded] else 1
        parked, event = aggregate.parked, loaded.event(row)
        # The events of one version are loaded together or not at all.
        if len(parked) < length or event.position == parked[-1].position:
            parked.append(event)
        aggregate.has_more_parked = len(parked) > length or parked[-1] is not event
    ahead = {
        loaded: [(row[0], *START, 0) if _is_below_baseline(loaded.aggregates[row[0]]) else row for row in rows]
        for loaded, rows in wanted.items()
    }
    versions.note(ask(queries.DECISIONS_AHEAD, queries.STARTS, ahead))


def _movers(loaded: Loaded) -> set[str]:
    asked = {task.aggregate_id for task in loaded.beyond_arrivals}
    return asked | {id for id, aggregate in loaded.aggregates.items() if _may_move(aggregate)}


def _may_move(aggregate: Aggregate) -> bool:
    if aggregate.blockage is None or (aggregate.overdue and aggregate.blockage.state == GapState.OPEN):
        return True
    missing = aggregate.blockage.missing
    return missing is not None and any(
        event.version is not None and event.position <= missing[:2] for event in aggregate.arrivals
    )


def _stored_position(aggregate: Aggregate) -> tuple[int, str | None]:
    return (aggregate.current.epoch, encode(aggregate.current.version) or "") if aggregate.current else START


def _is_below_baseline(aggregate: Aggregate) -> bool:
    """Such an arrival may be one that was given up long ago."""
    floor = aggregate.floor
    return floor is not None and any(one.version is not None and one.position <= floor for one in aggregate.arrivals)
