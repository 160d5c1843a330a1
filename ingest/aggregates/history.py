"""A window on one aggregate's history. It costs the same for an aggregate of 200,000 events as for one of 20."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Max, Q, QuerySet

from ingest.db import sql
from ingest.destinations import outbox
from ingest.models import Delivery, Event, OperatorDecision
from ingest.ordering.facts import Position
from ingest.streams import Policy
from ingest.values.versions import encode

WINDOW = 16
MOST_DUPLICATES = 100
# Of a window that opens on the current version, this many events at most lie beyond it.
_AHEAD = 6

_ABOVE = """
    SELECT id FROM ingest_event
    WHERE stream = %(stream)s AND aggregate_id = %(aggregate)s AND (epoch, version) > (%(epoch)s, %(version)s)
      AND version IS NOT NULL
    ORDER BY epoch, version LIMIT %(limit)s
"""
_DUPLICATES = f"""
    SELECT wanted.id, min(at), count(*) FROM unnest(%(ids)s::int8[]) AS wanted(id), LATERAL (
        SELECT at FROM ingest_attempt WHERE event_id = wanted.id AND outcome = 'duplicate' LIMIT {MOST_DUPLICATES}
    ) AS repeats GROUP BY 1
"""


class Repeats(NamedTuple):
    first_at: datetime
    times: int


@dataclass(frozen=True)
class Window:
    # In version order. Those without a version come last.
    events: list[Event]
    # The event just below the first, and the one at which the next window ends.
    earlier: Event | None
    later_pk: int | None
    # A version, or the lack of one, is shared by more events than fit.
    is_crowded: bool


class History:
    def __init__(self, stream: str, aggregate_id: str) -> None:
        self.stream, self.id = stream, aggregate_id
        self._of: dict[str, Any] = {"stream": stream, "aggregate_id": aggregate_id}

    @property
    def events(self) -> QuerySet[Event]:
        return Event.objects.filter(**self._of).defer("error")

    def around(self, current: Position | None) -> Window:
        ahead = self._above(current, _AHEAD + 1)
        return self.up_to(self.events.get(pk=ahead[_AHEAD - 1]) if len(ahead) > _AHEAD else None)

    def up_to(self, last: Event | None) -> Window:
        """With no `last`, up to the highest version."""
        found = list(islice(self._downwards(last), WINDOW + 1))
        earlier = found.pop() if len(found) > WINDOW else None
        is_crowded = False
        if earlier and (whole := [event for event in found if position(event) != position(earlier)]):
            found = whole
        elif earlier:
            is_crowded = True
            earlier = next(self._downwards(earlier, inclusive=False), None)
        later = self._above(position(found[0]), WINDOW) if last and found else []
        unversioned = [] if later else self._unversioned({0, *(event.epoch for event in found)})
        events = sorted(found, key=lambda event: (position(event), event.pk))
        events += sorted(unversioned[:WINDOW], key=lambda event: event.pk)
        return Window(events, earlier, later[-1] if later else None, is_crowded or len(unversioned) > WINDOW)

    def at(self, where: Position) -> QuerySet[Event]:
        return self.events.filter(epoch=where[0], version=where[1])

    def decisions(self, kind: OperatorDecision.Kind) -> QuerySet[OperatorDecision]:
        return OperatorDecision.objects.filter(**self._of, kind=kind).order_by("-epoch", "-last", "-id")

    def deliveries(self, policy: Policy | None, events: Sequence[Event]) -> list[Delivery]:
        """Of its state and of these events, newest first. Those that stand in the way are among them, however old."""
        rows = Delivery.objects
        found = set(rows.filter(Q(sends_state=True, **self._of) | Q(sends_state=False, event__in=events)))
        for destination in policy.destinations if policy else ():
            deliveries = rows.filter(destination=destination.name, aggregate_id=self.id)
            found.update(deliveries.filter(state__in=outbox.UNFINISHED).order_by("id")[:1])
        return sorted(found, key=lambda delivery: -delivery.pk)

    def _above(self, where: Position | None, limit: int) -> list[int]:
        epoch, version = where or (-1, "")
        params = {"stream": self.stream, "aggregate": self.id, "epoch": epoch, "version": encode(version)}
        return [pk for (pk,) in sql.run(_ABOVE, params | {"limit": limit})]

    def _downwards(self, start: Event | None, inclusive: bool = True) -> Iterator[Event]:
        """An epoch at a time, since only then can the index step over the events without a version."""
        epoch = start.epoch if start else self.events.aggregate(top=Max("epoch"))["top"]
        bound = {"version__lte" if inclusive else "version__lt": start.version} if start else {}
        while epoch is not None:
            rows = self.events.filter(epoch=epoch, version__isnull=False, **bound)
            yield from rows.order_by("-version")[: WINDOW + 1]
            epoch, bound = self.events.filter(epoch__lt=epoch).aggregate(top=Max("epoch"))["top"], {}

    def _unversioned(self, epochs: set[int]) -> list[Event]:
        rows = self.events.filter(version=None).order_by("-version")
        return [event for epoch in sorted(epochs) for event in rows.filter(epoch=epoch)[: WINDOW + 1]]


def position(event: Event) -> Position:
    return (event.epoch, event.version)


def repeats(events: Sequence[Event]) -> dict[int, Repeats]:
    """For each event that came again. Counting stops at `MOST_DUPLICATES`."""
    rows = sql.run(_DUPLICATES, {"ids": [event.pk for event in events]})
    return {pk: Repeats(at, times) for pk, at, times in rows}
