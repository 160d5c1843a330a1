"""Keeps a batch's projecting within its time, its memory and its lease."""

import time
from collections.abc import Sequence

from ingest.apply import leases
from ingest.apply.claiming import MAX_BYTES, MAX_EVENTS, Batch
from ingest.apply.payloads import Payloads
from ingest.apply.projecting import StreamProjector
from ingest.ordering.facts import Event
from ingest.values.time_limit import TimeLimit

# With slow projectors, a batch writes what it has after this long and leaves the rest queued.
BUDGET_SECONDS = 1.0
# What one aggregate may use of it, when it is not alone in the batch.
SHARE_SECONDS = 0.1
_RENEW_EVERY_SECONDS = 3.0


class BatchProjector(StreamProjector):
    def __init__(self, batch: Batch, payloads: Payloads, limit: TimeLimit) -> None:
        super().__init__(batch.policy, payloads, limit)
        self._batch = batch
        self._calls = self._bytes = 0
        self._began = self._renewed = time.monotonic()
        self._shared = len({task.aggregate_id for task in batch.tasks}) > 1
        self._turn_began: dict[str, float] = {}

    def has_time_for(self, event: Event) -> bool:
        batch = self._batch
        if batch.limit == 1:
            # A crash will be charged to the task's event, so no other may run.
            return event.pk == batch.tasks[0].event_pk
        if batch.limit < MAX_EVENTS and self._calls >= batch.limit:
            return False
        now = time.monotonic()
        if self._shared and now - self._turn_began.get(event.aggregate_id, now) > SHARE_SECONDS:
            return False
        # Each event's resulting state is kept until the write, for its deliveries.
        return not self._calls or (now - self._began < BUDGET_SECONDS and self._bytes < 2 * MAX_BYTES)

    def project(self, state: bytes | None, event: Event, below: Sequence[Event] = ()) -> bytes:
        now = time.monotonic()
        # A refold can outlast the lease that its batch began with.
        if now - self._renewed > _RENEW_EVERY_SECONDS:
            leases.renew(self._batch)
            self._renewed = now
        self._calls += 1
        self._turn_began.setdefault(event.aggregate_id, now)
        state = super().project(state, event, below)
        self._bytes += len(state)
        return state
