"""Runs a stream's upcasters and projector for the ordering rules."""

import time
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, nullcontext
from functools import reduce
from typing import Any

from ingest.apply import leases, projectors, queries
from ingest.apply.claims import MAX_BYTES, MAX_EVENTS, Batch
from ingest.apply.payloads import Payloads
from ingest.db import sql
from ingest.db.time_limit import Overran, TimeLimit
from ingest.ordering import partial
from ingest.ordering.facts import WHOLE, Event, Failure, KeyPath, TieKey
from ingest.streams import Policy, broker, reading
from ingest.streams.presets.preset import guarded
from ingest.values import durations, exact_json, tracebacks
from ingest.values.errors import Invalid


class StreamProjector:
    """For live events, replays and rehearsals alike."""

    def __init__(self, policy: Policy, payloads: Payloads, limit: TimeLimit) -> None:
        self._policy, self._payloads, self._limit = policy, payloads, limit
        self.duration_ms: float | None = None
        self._paths: dict[int, Set[KeyPath]] = {}

    def has_time_for(self, event: Event) -> bool:
        return True

    def project(self, state: bytes | None, event: Event, below: Sequence[Event] = ()) -> bytes:
        self.duration_ms = None
        if not self._policy.runs_users_code:
            return self._next_state(state, event, below)
        began = time.perf_counter()
        try:
            with self._in_time():
                return self._next_state(state, event, below)
        finally:
            self.duration_ms = (time.perf_counter() - began) * 1000

    def paths(self, event: Event) -> Set[KeyPath]:
        if event.pk not in self._paths:
            with self._in_time():
                self._paths[event.pk] = self._paths_of(event)
        return self._paths[event.pk]

    def document(self, event: Event) -> dict[str, Any]:
        return self._payloads.document(event)

    def partition(self, event_pk: int) -> str | None:
        return self._payloads.headers(event_pk).get(broker.PARTITION)

    def tie_key(self, event: Event) -> TieKey:
        return self._payloads.tie_key(event)

    def history(self, aggregate_id: str, newest_first: bool = False) -> Iterable[Event]:
        policy = self._policy
        page = queries.NEWEST_PAGE if newest_first else queries.HISTORY_PAGE
        if policy.ordering == "none":
            page = queries.UNORDERED_PAGE
        place = {"epoch": 2**63 - 1 if newest_first else -1, "version": "", "id": 0}
        while rows := sql.run(page, {"stream": policy.name, "aggregate": aggregate_id} | place):
            found = [event for event in map(queries.to_event, rows) if policy.projects(event.version, event.type)]
            self._payloads.prefetch_page(found)
            yield from found
            place = {"epoch": rows[-1][3], "version": rows[-1][4], "id": rows[-1][0]}

    def baseline_state(self, aggregate_id: str) -> bytes:
        [(state,)] = sql.run(queries.BASELINE_STATE, {"stream": self._policy.name, "aggregate": aggregate_id})
        return str(state).encode()

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        try:
            with self._limit.call() if self._policy.runs_users_code else nullcontext():
                yield
        except Overran as error:
            message = f"The projector took longer than {durations.show(self._policy.projector_timeout)}."
            raise Failure(message, tracebacks.trace(error), disruptive=True) from None

    def _paths_of(self, event: Event) -> Set[KeyPath]:
        if partial.merges(self._policy):
            return set(projectors.merged_paths(self._data(event)))
        assert self._policy.sender and self._policy.sender.is_partial
        try:
            is_partial = guarded(
                "the preset's is_partial", self._policy.sender.is_partial, self._payloads.document(event)
            )
        except Invalid as error:
            raise Failure(str(error), final=True) from None
        return {(key,) for key in data} if is_partial and isinstance(data := self._data(event), dict) else WHOLE

    def _next_state(self, state: bytes | None, event: Event, below: Sequence[Event]) -> bytes:
        policy, data = self._policy, self._data(event)
        encode = projectors.encode if policy.runs_users_code else exact_json.dumps
        is_layered = policy.ordering == "latest" and (state is not None or bool(below))
        if policy.projector_name == "replace" and not is_layered:
            return encode(data)
        # Decoded afresh for each call, so that a failed call leaves no trace.
        before = None if state is None else exact_json.decoder.decode(state.decode())
        if partial.merges(policy):
            return encode(projectors.merge_patch(reduce(projectors.merge_patch, map(self._data, below), before), data))
        if is_layered:
            before, data = None, projectors.overlay(reduce(projectors.overlay, map(self._data, below), before), data)
        if policy.projector_function is None:
            return encode(data)
        argument = projectors.ProjectorEvent(
            event.id, event.type, event.aggregate_id, event.version, event.occurred_at, event.deleted, data
        )
        return encode(projectors.call("projector", policy.projector_function, before, argument))

    def _data(self, event: Event) -> Any:
        try:
            document = self._payloads.document(event)
            data, upcast = reading.data_of(self._policy, document), reading.upcaster(self._policy, document)
        except Invalid as error:
            raise Failure(str(error), final=True) from None
        return projectors.call("upcaster", upcast, data) if upcast else data


# With slow projectors, a batch writes what it has after this long and leaves the rest queued.
BUDGET_SECONDS = 1.0
# What one aggregate may use of it, when it is not alone in the batch.
SHARE_SECONDS = 0.1
_RENEW_EVERY_SECONDS = 3.0


class Spent:
    """What batches that are written together have used so far."""

    def __init__(self) -> None:
        self.began, self.calls, self.bytes = time.monotonic(), 0, 0


class BatchProjector(StreamProjector):
    def __init__(self, batch: Batch, payloads: Payloads, limit: TimeLimit, spent: Spent | None = None) -> None:
        super().__init__(batch.policy, payloads, limit)
        self._batch, self._spent = batch, spent or Spent()
        self._renewed = self._spent.began
        self._shared = len({task.aggregate_id for task in batch.tasks}) > 1
        self._aggregate_began: dict[str, float] = {}

    def has_time_for(self, event: Event) -> bool:
        batch, spent = self._batch, self._spent
        if batch.limit == 1:
            # A crash will be charged to the task's event, so no other may run.
            return event.pk == batch.tasks[0].event_pk
        if batch.limit < MAX_EVENTS and spent.calls >= batch.limit:
            return False
        now = time.monotonic()
        if self._shared and now - self._aggregate_began.get(event.aggregate_id, now) > SHARE_SECONDS:
            return False
        # Each event's resulting state is kept until the write, for its deliveries.
        return not spent.calls or (now - spent.began < BUDGET_SECONDS and spent.bytes < 2 * MAX_BYTES)

    def project(self, state: bytes | None, event: Event, below: Sequence[Event] = ()) -> bytes:
        now = time.monotonic()
        # A rebuild can outlast the lease that its batch began with.
        if now - self._renewed > _RENEW_EVERY_SECONDS:
            leases.renew(self._batch)
            self._renewed = now
        self._spent.calls += 1
        self._aggregate_began.setdefault(event.aggregate_id, now)
        state = super().project(state, event, below)
        self._spent.bytes += len(state)
        return state
