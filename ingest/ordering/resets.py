"""A producer that starts its counters again. Occurred time is used for nothing else."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from ingest.ordering.facts import Event
from ingest.ordering.turn import Turn
from ingest.values.lifecycle import UNJUDGED, Reason, Staleness, State


class Boundary(NamedTuple):
    """An accepted reset: what occurred in `epoch` after `at` belongs to the next."""

    epoch: int
    at: datetime


def epoch_of(epoch: int, moment: datetime, boundaries: Iterable[Boundary]) -> int:
    """`moment` is when the event occurred or, if it does not say, when it was received."""
    for boundary in sorted(boundaries):
        if epoch == boundary.epoch and moment > boundary.at:
            epoch += 1
    return epoch


def is_caught(turn: Turn, event: Event) -> bool:
    """If so, the event is now a dead letter that holds its aggregate."""
    current = turn.current
    if not (current and current.occurred_at and event.occurred_at) or (skew := _skew(turn, event)) is None:
        return False
    if event.epoch != current.epoch or event.version == current.version:
        return False
    is_lower = event.position < current.position
    if is_lower:
        disagreement = event.occurred_at - current.occurred_at
    else:
        disagreement = min([current.occurred_at, *_corrected_times(turn)]) - event.occurred_at
    if disagreement > skew:
        cause = "The producer may have started counting again."
    elif disagreement >= timedelta() and _has_moved(turn, event):
        cause = "Its key has moved to another partition, where offsets are counted apart."
    else:
        return False
    facts = (
        f"Version {event.version} is {'below' if is_lower else 'above'} the current version {current.version}, but "
        f"occurred {'after' if is_lower else 'before'} it."
    )
    _hold(turn, event, f"{facts} {cause}")
    return True


def is_caught_repeating(turn: Turn, event: Event, times: list[datetime | None]) -> bool:
    """As `is_caught`, for an event whose version and content came before, and occurred at these times."""
    if (skew := _skew(turn, event)) is None:
        return False
    if any(not (at and event.occurred_at) or abs(at - event.occurred_at) <= skew for at in times):
        return False
    facts = f"Version {event.version} already came with the same content, but occurred at another time."
    _hold(turn, event, f"{facts} The producer may have started counting again.")
    return True


def is_held(turn: Turn, event: Event) -> bool:
    """While a reset is open, nobody knows an event's epoch. It is parked unjudged, and comes again as new."""
    if turn.reset_pk is None:
        return False
    turn.park(event, "Held until the version reset of this aggregate is settled.", UNJUDGED)
    return True


def _skew(turn: Turn, event: Event) -> timedelta | None:
    """None if this event is no reset, whatever its time."""
    return None if turn.aggregate.is_settled or event.pk in turn.aggregate.no_reset else turn.policy.clock_skew


def _corrected_times(turn: Turn) -> list[datetime]:
    """When the events occurred whose place the current one took. A correction may carry the time when it was made."""
    return [
        twin.occurred_at
        for twin in (turn.twins(turn.head) if turn.head else [])
        if twin.occurred_at
        and (twin.state == State.DISCARDED or twin.reason == Staleness.REPLACED)
        and twin.reason not in (Reason.VERSION_CONFLICT, Reason.VERSION_RESET)
    ]


def _has_moved(turn: Turn, event: Event) -> bool:
    if not (turn.policy.orders_by_offset and turn.current and turn.current.event_pk):
        return False
    return turn.projector.partition(event.pk) != turn.projector.partition(turn.current.event_pk)


def _hold(turn: Turn, event: Event, detail: str) -> None:
    turn.dead(event, Reason.VERSION_RESET, detail)
    turn.reset_pk = turn.reset_pk or event.pk
