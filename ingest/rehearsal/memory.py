"""One aggregate with no database: what `apply` loads and writes around `ordering.decide`, kept in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.utils import timezone

from ingest import ordering
from ingest.apply.payloads import Payloads
from ingest.apply.stream_projector import StreamProjector
from ingest.db.time_limit import TimeLimit
from ingest.ordering.facts import Aggregate, Blockage, Event, Position, Verdict
from ingest.rehearsal.samples import History, Sent
from ingest.streams import Policy
from ingest.values import exact_json
from ingest.values.lifecycle import UNJUDGED, Outcome, Reason, State, Trigger

_WAITING = (State.RETRYING, State.PARKED, State.DEAD)
_NOT_WAITING = (UNJUDGED, Reason.VERSION_CONFLICT, Reason.VERSION_RESET, Reason.ARRIVED_AFTER_SKIP)


class Run:
    """No time passes in it, so no gap times out."""

    def __init__(self, policy: Policy, history: History, limit: TimeLimit) -> None:
        self.policy, self.history, self.now = policy, history, timezone.now()
        self.current = history.start
        self.blockage: Blockage | None = None
        # By pk, which is the order of arrival.
        self.sent: dict[int, Sent] = {}
        self.events: dict[int, Event] = {}
        # Each event's last failure or other cause of death, even if it has applied since.
        self.mishaps: dict[int, Verdict] = {}
        self._inbox: set[tuple[str, bytes | None]] = set()
        self._by_position: defaultdict[Position, list[Event]] = defaultdict(list)
        self._projector = _Projector(self, limit)

    def receive(self, request: Iterable[Sent]) -> None:
        arrivals = []
        for sent in request:
            if (key := (sent.fields.id, sent.fields.fingerprint)) not in self._inbox:
                self._inbox.add(key)
                arrivals.append(self._store(sent))
        self._decide(arrivals, Trigger.FIRST)

    def retry(self) -> None:
        """Try what has failed again, for as long as that changes the state. The rest would use up its retries."""
        before = None
        while due := [event for event in self.events.values() if event.state == State.RETRYING]:
            if self.has_hung or before == [self.current]:
                for event in due:
                    event.state, event.reason = State.DEAD, Reason.RETRIES_EXHAUSTED
                return
            before = [self.current]
            self._decide(due, Trigger.RETRY)

    @property
    def has_hung(self) -> bool:
        return any(verdict.runs_alone for verdict in self.mishaps.values())

    @property
    def result(self) -> dict[str, Any] | None:
        """All of the aggregate that must not depend on the order."""
        if (now := self.current) is None:
            return None
        state = exact_json.decoder.decode(now.state.decode())
        return {"epoch": now.epoch, "version": now.version, "deleted": now.deleted, "state": state}

    def _store(self, sent: Sent) -> Event:
        pk, read = len(self.events) + 1, sent.fields
        event = Event(
            *(pk, read.id, read.aggregate_id, read.epoch, read.version, read.type, read.deleted),
            *(read.fingerprint or b"", len(sent.body), read.occurred_at, self.now, State.PENDING),
        )
        self.sent[pk], self.events[pk] = sent, event
        self._by_position[event.position].append(event)
        return event

    def _decide(self, arrivals: list[Event], trigger: Trigger) -> None:
        for event in arrivals:
            event.trigger = trigger
        decision = ordering.decide(self.policy, self._aggregate(arrivals), self._projector, self.now)
        for event in arrivals:
            event.trigger = None
        self.current, self.blockage = decision.current, decision.blockage
        for verdict in decision.verdicts:
            if verdict.outcome not in (Outcome.APPLIED, Outcome.STALE, Outcome.PARKED):
                self.mishaps[verdict.event_pk] = verdict

    def _aggregate(self, arrivals: Sequence[Event]) -> Aggregate:
        history, start, current = self.history, self.history.start, self.current
        waiting = [event for event in self.events.values() if event.state in _WAITING and event.version is not None]
        holders = {event.reason: event.pk for event in reversed(waiting)}
        same_version = (
            other for position in {one.position for one in arrivals} for other in self._by_position[position]
        )
        reached = current.position if current and current.version is not None else None
        parked = (e for e in waiting if e.reason not in _NOT_WAITING and (reached is None or e.position > reached))
        return Aggregate(
            history.aggregate_id,
            list(arrivals),
            current,
            same_version=[other for other in same_version if other.state != State.PENDING and other.reason != UNJUDGED],
            chosen={pk: sent.chosen for pk, sent in self.sent.items() if sent.chosen},
            floor=start.position if start and start.version is not None else None,
            has_baseline=start is not None,
            is_settled=history.is_settled,
            reset_pk=holders.get(Reason.VERSION_RESET),
            # In another order, another event than the redriven one is the second to come, and would be caught.
            no_reset=set(self.events) if history.has_no_reset else set(),
            has_unjudged=UNJUDGED in holders,
            parked=sorted(parked, key=lambda event: event.position) if self.policy.ordering == "sequence" else [],
            given_up=history.given_up,
            conflict_pk=holders.get(Reason.VERSION_CONFLICT),
            blockage=self.blockage,
        )


class _Payloads(Payloads):
    def __init__(self, run: Run) -> None:
        super().__init__(run.policy)
        self._sent = run.sent

    def _payload(self, pk: int) -> tuple[bytes, Mapping[str, str]]:
        return self._sent[pk].body, self._sent[pk].headers


class _Projector(StreamProjector):
    def __init__(self, run: Run, limit: TimeLimit) -> None:
        super().__init__(run.policy, _Payloads(run), limit)
        self._events, self._start = run.events, run.history.start

    def history(self, aggregate_id: str, newest_first: bool = False) -> Iterable[Event]:
        states = (State.APPLIED, State.STALE) if newest_first else (State.APPLIED,)
        found = (event for event in self._events.values() if event.state in states and event.version is not None)
        return sorted(found, key=lambda event: event.position, reverse=newest_first)

    def baseline_state(self, aggregate_id: str) -> bytes:
        assert self._start is not None
        return self._start.state
