"""Guesses whose payloads the rules will ask for, to fetch them in one statement. A wrong guess only costs time."""

from collections.abc import Iterable, Iterator
from typing import Any

from ingest.ordering import partial
from ingest.ordering.facts import Aggregate, Event
from ingest.streams import Policy


def payloads(policy: Policy, aggregates: Iterable[Aggregate]) -> Iterator[Event]:
    is_plain = policy.ordering == "latest" and not (
        policy.runs_users_code or policy.has_ties or partial.is_used(policy)
    )
    for aggregate in aggregates:
        if is_plain:
            yield from _rising(aggregate)
            continue
        yield from aggregate.arrivals
        if policy.has_ties:
            yield from aggregate.same_version
        if aggregate.head:
            yield aggregate.head
        if aggregate.parked:
            yield from _released(aggregate, policy.first_version)


def _rising(aggregate: Aggregate) -> Iterator[Event]:
    """The others are stale, as long as none of these fails."""
    current = aggregate.current
    highest = current.position if current and current.version is not None else None
    for event in aggregate.arrivals:
        if event.version is not None and (highest is None or event.position >= highest):
            highest = event.position
            yield event


def _released(aggregate: Aggregate, first_version: int) -> Iterator[Event]:
    skips = {span.first: span.last + 1 for span in aggregate.given_up}
    waiting = {event.version: event for event in [*aggregate.parked, *aggregate.arrivals]}
    reached: Any = aggregate.current and aggregate.current.version
    version = first_version if reached is None else reached + 1
    while version in waiting or version in skips:
        if version in waiting and waiting[version].trigger is None:
            yield waiting[version]
        version = version + 1 if version in waiting else skips[version]
