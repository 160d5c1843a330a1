"""Rebuilds an aggregate's state from its history, when a decision reaches behind the current version.

A rebuild is all or nothing: if any step fails, the state stays, and the event that asked for it is charged.
"""

from collections.abc import Iterable
from heapq import merge

from ingest.ordering import counters
from ingest.ordering.decision import Decision
from ingest.ordering.facts import NO_STATE, Event, Failure


def with_event(decision: Decision, event: Event) -> None:
    """Put `event` in its place in a sequence."""
    history = (old for old in decision.history() if old.position != event.position)
    if _fold(decision, merge(history, [event], key=lambda one: one.position), event, "With this event in its place"):
        decision.applied(event, "The state was rebuilt, with this event in its place.")
        counters.replace_rivals(decision, event)


def without_event(decision: Decision, event: Event) -> None:
    """Take an applied event out of a sequence, or out of a stream with no order."""
    if _fold(decision, (old for old in decision.history() if old.pk != event.pk), event, "Without this event"):
        decision.withdrawn(event)


def from_baseline(decision: Decision) -> None:
    _fold(decision, decision.history(), None, "From the new baseline")


def _fold(decision: Decision, steps: Iterable[Event], cause: Event | None, change: str) -> bool:
    assert decision.current is not None
    state, last, deleted = decision.starting_state(), None, decision.aggregate.starts_deleted
    try:
        for last in steps:
            state = decision.projector.project(state, last)
            deleted = last.deleted or (deleted and decision.policy.ordering == "none")
    except Failure as failure:
        if last and last is not cause:
            failure.message = f"{change}, event {last.id} fails: {failure.message}"
        if charged := cause or last:
            decision.fail(charged, failure)
        return False
    # The position stays: what was passed remains passed.
    decision.restate(state=state or NO_STATE, deleted=deleted or not state, event_pk=last and last.pk, void=not state)
    return True
