"""What has been loaded for a batch, and how one statement reads for the batches of several streams."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ingest.apply import queries
from ingest.apply.claims import Batch
from ingest.apply.payloads import Payloads
from ingest.db import sql
from ingest.ordering.facts import Aggregate, Event
from ingest.values.lifecycle import Trigger
from ingest.values.versions import encode

# Sorts before every stored (epoch, version).
START = (-1, "")
Row = tuple[Any, ...]


class StoredGap(NamedTuple):
    pk: int
    clock_started_at: datetime


class Loaded:
    def __init__(self, batch: Batch, aggregates: dict[str, Aggregate], events: dict[int, Event]) -> None:
        self.batch, self.policy, self.aggregates = batch, batch.policy, aggregates
        # One object per event, in whichever roles it appears.
        self._events = events
        self.arrivals: list[Event] = []
        self.beyond_arrivals = [task for task in batch.tasks if task.trigger != Trigger.FIRST]
        self.gaps: dict[str, StoredGap] = {}
        # The arrivals that an accepted reset has put into a later epoch than they were stored with.
        self.new_epochs: dict[int, int] = {}
        self.erased: set[str] = set()
        self.payloads = Payloads(self.policy)

    def event(self, row: Row) -> Event:
        if (event := self._events.get(row[0])) is None:
            event = self._events[row[0]] = queries.to_event(row)
        return event


def ask(statement: str, table: sql.Rows, wanted: Mapping[Loaded, Iterable[Row]], **params: Any) -> Iterator[Any]:
    """Gives each row that is found, with its batch. In `table` and in the result, the stream is the first column."""
    by_stream = {loaded.policy.name: loaded for loaded in wanted}
    params |= table.by_stream({stream: wanted[loaded] for stream, loaded in by_stream.items()})
    for row in sql.run(statement, params) if params[f"{table.name}_stream"].values else ():
        yield by_stream[row[0]], row[1:]


def from_lowest_arrival(aggregate: Aggregate) -> Row:
    """As a row of `queries.STARTS`."""
    epoch, version = min(((event.epoch, encode(event.version) or "") for event in aggregate.arrivals), default=START)
    return aggregate.id, epoch, version, 0
