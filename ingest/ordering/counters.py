"""A counter names one event. These rules catch a second event that claims the same one."""

from ingest.ordering import resets
from ingest.ordering.facts import Event, Removed
from ingest.ordering.turn import Turn
from ingest.values.lifecycle import Reason, Staleness, State, Trigger

# Events that lost their claim to a version, or never had one.
_OUT = (Staleness.REPEAT, Staleness.REPLACED, Reason.VERSION_CONFLICT, Reason.VERSION_RESET)


def takes_its_version(turn: Turn, event: Event) -> bool:
    """If not, the event has been given its verdict."""
    if event.state != State.PENDING:
        return True
    twins, removed = turn.twins(event), _removed(turn, event)
    if ((twins or removed) and _came_before(turn, event, twins, removed)) or resets.is_caught(turn, event):
        return False
    if (twins or removed) and event.pk not in turn.aggregate.chosen and (others := rivals(turn, event) or removed):
        if _was_redriven_with(turn, event, rival := others[0]):
            turn.stale(event, Staleness.REPLACED, f"An operator gave version {event.version} to {_name(rival)}.")
        else:
            detail = f"Version {event.version} already came as {_name(rival)}, with other content."
            turn.dead(event, Reason.VERSION_CONFLICT, detail)
        return False
    return True


def is_covered(turn: Turn, event: Event) -> bool:
    """Whether it lies within the aggregate's baseline. If so, it has been given its verdict."""
    if not turn.is_covered(event):
        return False
    if turn.policy.version_type == "counter" and resets.is_caught(turn, event):
        return True
    epoch, version = event.position
    if turn.policy.ordering == "sequence" and _removed(turn, event):
        if takes_its_version(turn, event):
            detail = f"The event of version {version} is no longer kept, so this one cannot take its place."
            turn.dead(event, Reason.VERSION_CONFLICT, detail)
        return True
    if turn.aggregate.is_pruned and any(
        s.epoch == epoch and s.first <= version <= s.last for s in turn.aggregate.given_up
    ):
        detail = f"Version {version} was given up, and the events around it are no longer kept, so it cannot be put in."
        turn.dead(event, Reason.ARRIVED_AFTER_SKIP, detail)
    else:
        turn.stale(event, Staleness.BASELINE, "The aggregate's baseline already includes this version.")
    return True


def replace_rivals(turn: Turn, event: Event) -> None:
    """Only once `event` counts: if it fails and is discarded, its rival must still be there."""
    for rival in rivals(turn, event):
        rival.trigger = Trigger.OPERATOR
        turn.stale(rival, Staleness.REPLACED, f"An operator made {event.id} the event of version {event.version}.")


def rivals(turn: Turn, event: Event) -> list[Event]:
    return [twin for twin in turn.twins(event) if twin.reason not in _OUT and twin.state != State.DISCARDED]


def _came_before(turn: Turn, event: Event, twins: list[Event], removed: list[Removed]) -> bool:
    """The same content at another time is no repeat: a producer that counts again may charge the same amounts."""
    copies = [twin for twin in twins if twin.fingerprint == event.fingerprint]
    originals: list[Event | Removed] = [copy for copy in copies if copy.reason != Staleness.REPEAT]
    if not (originals := originals + [gone for gone in removed if gone.fingerprint == event.fingerprint]):
        return False
    times = [copy.occurred_at for copy in copies] + [original.occurred_at for original in originals]
    if not resets.is_caught_repeating(turn, event, times):
        turn.stale(event, Staleness.REPEAT, f"Same content as {_name(originals[0])}, under a new id.")
    return True


def _was_redriven_with(turn: Turn, event: Event, rival: Event | Removed) -> bool:
    """A failed event and its correction, redriven together: the correction counts, as if it had been redriven alone."""
    is_chosen = isinstance(rival, Event) and rival.pk in turn.aggregate.chosen and rival.trigger == Trigger.REDRIVE
    return is_chosen and event.trigger == Trigger.REDRIVE


def _removed(turn: Turn, event: Event) -> list[Removed]:
    return [gone for gone in turn.aggregate.removed if gone.position == event.position and gone.fingerprint]


def _name(twin: Event | Removed) -> str:
    return f"event {twin.id}" if isinstance(twin, Event) else "an event that is no longer kept"
