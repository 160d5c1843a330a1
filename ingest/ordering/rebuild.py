"""Rebuilds an aggregate's state from its history, when a decision reaches behind the current version.

A refold is all or nothing: if any step fails, the state stays, and the event that asked for it is charged.
"""

from collections.abc import Iterable
from heapq import merge

from ingest.ordering import counters
from ingest.ordering.facts import NO_STATE, Event, Failure
from ingest.ordering.turn import Turn


def refold_with(turn: Turn, event: Event) -> None:
    """Put `event` in its place in a sequence."""
    history = (old for old in turn.history() if old.position != event.position)
    if _fold(turn, merge(history, [event], key=lambda one: one.position), event, "With this event in its place"):
        turn.applied(event, "The state was rebuilt, with this event in its place.")
        counters.replace_rivals(turn, event)


def refold_without(turn: Turn, event: Event) -> None:
    """Take an applied event out of a sequence, or out of a stream with no order."""
    if _fold(turn, (old for old in turn.history() if old.pk != event.pk), event, "Without this event"):
        turn.withdrawn(event)


def refold_from_baseline(turn: Turn) -> None:
    _fold(turn, turn.history(), None, "From the new baseline")


def _fold(turn: Turn, steps: Iterable[Event], cause: Event | None, change: str) -> bool:
    assert turn.current is not None
    state, last, deleted = turn.starting_state(), None, turn.aggregate.starts_deleted
    try:
        for last in steps:
            state = turn.projector.project(state, last)
            deleted = last.deleted or (deleted and turn.policy.ordering == "none")
    except Failure as failure:
        if last and last is not cause:
            failure.message = f"{change}, event {last.id} fails: {failure.message}"
        if charged := cause or last:
            turn.fail(charged, failure)
        return False
    # The position stays: what was passed remains passed.
    turn.restate(state=state or NO_STATE, deleted=deleted or not state, event_pk=last and last.pk, void=not state)
    return True
