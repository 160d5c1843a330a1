"""Partial snapshots under `latest`: the state is the events' data laid over each other in version order.

A whole snapshot or a delete cuts off what is older. These functions raise `Failure`, as a projector does.
"""

from collections.abc import Collection, Iterator, Set
from heapq import merge
from itertools import groupby
from operator import attrgetter

from ingest.ordering import ties
from ingest.ordering.decision import Decision
from ingest.ordering.facts import WHOLE, Event, Failure, KeyPath, Projector
from ingest.streams.config.policy import Policy
from ingest.values.lifecycle import Staleness

NO_LONGER_KEPT = "The events that the state would be rebuilt from are no longer kept. Set a baseline instead."
_position = attrgetter("position")


def is_used(policy: Policy) -> bool:
    return policy.ordering == "latest" and (merges(policy) or bool(policy.sender and policy.sender.is_partial))


def merges(policy: Policy) -> bool:
    """Then the stored state is itself a layer, so a new event need not look at the history below it."""
    return policy.projector == "merge"


def paths(policy: Policy, projector: Projector, event: Event) -> Set[KeyPath]:
    """The places in the state that the event sets."""
    return WHOLE if event.deleted or not is_used(policy) else projector.paths(event)


def hides(later: Set[KeyPath], earlier: Set[KeyPath]) -> bool:
    return all(any(path[:length] in later for length in range(len(path) + 1)) for path in earlier)


def layers(decision: Decision, arrival: Event | None = None, without: Collection[Event] = ()) -> Iterator[Event]:
    """The events that count, newest first. In a tie the winner lies on top."""
    left_out = {event.pk for event in (arrival, *without) if event}
    stored = (
        old for old in decision.history(newest_first=True) if old.pk not in left_out and counts(decision.policy, old)
    )
    for _, events in groupby(merge([arrival] if arrival else [], stored, key=_position, reverse=True), _position):
        first, *others = events
        if others and decision.policy.has_ties:
            ruling = ties.rule(decision, [first, *others])
            yield from (ruling.winner, *ruling.losers)
        else:
            yield first


def counts(policy: Policy, event: Event) -> bool:
    """For an applied or stale event."""
    return policy.has_ties or event.reason not in (Staleness.REPEAT, Staleness.REPLACED)


def project(decision: Decision, head: Event, arrival: Event | None = None, without: Collection[Event] = ()) -> bytes:
    """The state with `head` on top, once `arrival` is among the layers and those `without` are not."""
    policy, projector, current = decision.policy, decision.projector, decision.current
    if paths(policy, projector, head) == WHOLE:
        return projector.project(None, head)
    # Laying the events from the arrival upwards over the current state gives what laying them all would.
    since = arrival.position if arrival and merges(policy) and not without else None
    if since and (current is None or current.version is None or since > current.position):
        return projector.project(None if current is None or current.deleted else current.state, head)
    below: list[Event] = []
    for layer in layers(decision, arrival, without):
        if since and current and layer.position < since and not layer.deleted:
            return projector.project(current.state, head, below[::-1])
        if layer.pk != head.pk and not layer.deleted:
            below.append(layer)
        if paths(policy, projector, layer) == WHOLE:
            check_kept(decision, layer, without)
            return projector.project(None, head, below[::-1])
    check_kept(decision, None, without)
    # A baseline is a projector's result, which says nothing of the data that went in.
    return projector.project(None if policy.projector_function else decision.starting_state(), head, below[::-1])


def lay_under(decision: Decision, event: Event, without: Collection[Event] = ()) -> None:
    """Give the state whatever a late event sets and no later one does."""
    policy, projector = decision.policy, decision.projector
    if not is_used(policy) or (decision.head and paths(policy, projector, decision.head) == WHOLE):
        return
    # It can also change the order of its tie, or take a rival's place.
    changed = {path for one in (event, *decision.same_version(event)) for path in paths(policy, projector, one)}
    later: set[KeyPath] = set()
    head = None
    for layer in layers(decision, event, without):
        head = head or layer
        if layer.position <= event.position:
            restate(decision, project(decision, head, event, without))
            return
        if hides(later := later | paths(policy, projector, layer), changed):
            return


def restate(decision: Decision, state: bytes) -> None:
    if decision.current and state != decision.current.state:
        decision.restate(state=state)


def check_kept(decision: Decision, lowest: Event | None, without: Collection[Event]) -> None:
    """`keep_for` removes only what later events hide. Without one of those, it might have shown."""
    if without and any(lowest is None or gone.position >= lowest.position for gone in decision.aggregate.removed):
        raise Failure(NO_LONGER_KEPT, final=True)
