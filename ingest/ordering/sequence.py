"""`sequence`: every version is applied, in order. What comes early is parked."""

from ingest.ordering import counters, resets, spans
from ingest.ordering.decision import Decision
from ingest.ordering.facts import Blockage, Event, Span
from ingest.ordering.rebuild import with_event
from ingest.values.lifecycle import GapState, Reason, State, Trigger


def decide(decision: Decision, arrivals: list[Event]) -> None:
    _Walk(decision, arrivals).run()


def waiting_detail(blockage: Blockage) -> str:
    """What an attempt says of an event that waits behind `blockage`."""
    if blockage.missing is None:
        return "Held until a failure, conflict or reset of this aggregate is settled."
    if blockage.state == GapState.TIMED_OUT:
        return f"Timed out waiting for {spans.name(blockage.missing)}."
    return f"Waiting for {spans.name(blockage.missing)}."


class _Walk:
    """One pass over the arrivals and the parked events together, in version order."""

    def __init__(self, decision: Decision, arrivals: list[Event]) -> None:
        self.decision, self.aggregate = decision, decision.aggregate
        self.arrivals = set(arrivals)
        parked, chosen = self.aggregate.parked, self.aggregate.chosen
        # Among equals the last chosen goes first, so that it replaces its rivals before one of them applies.
        self.events = sorted(
            self.arrivals.union(parked),
            key=lambda e: (e.position, -chosen.get(e.pk, 0), e.state == State.PENDING, e.pk),
        )
        # Beyond the last parked event that was loaded, others may wait unseen.
        self.horizon = parked[-1].position if self.aggregate.has_more_parked else None
        self.holder_pk = decision.reset_pk or self.aggregate.conflict_pk
        self.given_up = list(self.aggregate.given_up)
        self.redriven = {event for event in arrivals if event.trigger == Trigger.REDRIVE}

    def run(self) -> None:
        decision = self.decision
        for index, event in enumerate(self.events):
            if event.state == State.STALE:
                continue
            arrived = event in self.arrivals
            if arrived and decision.postponed:
                decision.postponed.append(event)
            elif not arrived or self._is_ahead(event):
                self._place(index, arrived)
        if self.holder_pk is not None and (decision.blockage or self.horizon):
            decision.blockage = Blockage(GapState.HELD, holder_pk=self.holder_pk)
        elif self.horizon and not decision.blockage:
            decision.unfinished = True

    def _is_ahead(self, event: Event) -> bool:
        decision = self.decision
        is_new = event.state == State.PENDING and event.trigger != Trigger.REDRIVE
        if is_new and resets.is_held(decision, event):
            return False
        if counters.is_covered(decision, event) or not counters.takes_its_version(decision, event):
            if event.reason in (Reason.VERSION_CONFLICT, Reason.VERSION_RESET):
                self.holder_pk = self.holder_pk or event.pk
            return False
        if decision.current is None or decision.current.version is None or event.position > decision.current.position:
            return True
        if is_new:
            detail = f"Version {event.version} was given up, and version {decision.current.version} is already applied."
            if event.epoch != decision.current.epoch:
                detail = f"It belongs to epoch {event.epoch}, and epoch {decision.current.epoch} has already begun."
            decision.dead(event, Reason.ARRIVED_AFTER_SKIP, detail)
        elif decision.has_time_for(event):
            with_event(decision, event)
        return False

    def _place(self, index: int, arrived: bool) -> None:
        decision, event = self.decision, self.events[index]
        if not (decision.blockage or decision.unfinished):
            decision.blockage = self._blockage(index)
        if not (decision.blockage or decision.unfinished):
            self._take(event, arrived)
        if arrived and decision.blockage:
            self._wait(event, decision.blockage)
        elif arrived and decision.unfinished and not decision.postponed:
            decision.park(event, "Waiting for earlier versions, which are being applied.")

    def _take(self, event: Event, arrived: bool) -> None:
        """No version is missing before the event, as far as this batch can see."""
        decision = self.decision
        if not arrived and not event.awaits_release:
            self.holder_pk = event.pk
        elif self._is_past_the_horizon(event):
            decision.unfinished = True
        elif not arrived and not decision.projector.has_time_for(event):
            decision.unfinished, decision.resume_with = True, event
        elif arrived and not decision.has_time_for(event):
            decision.unfinished = True
        elif (
            resets.is_caught(decision, event)
            or (state := decision.project(event, decision.current and decision.current.state)) is None
        ):
            self.holder_pk = event.pk
        else:
            decision.advance(event, state)
            decision.applied(event)
            counters.replace_rivals(decision, event)

    def _wait(self, event: Event, blockage: Blockage) -> None:
        if blockage.state == GapState.TIMED_OUT:
            self.decision.dead(event, Reason.GAP_TIMEOUT, waiting_detail(blockage))
        else:
            self.decision.park(event, waiting_detail(blockage))
            self.decision.restarts_clock |= event in self.redriven

    def _is_past_the_horizon(self, event: Event) -> bool:
        return self.horizon is not None and event.position > self.horizon

    def _blockage(self, index: int) -> Blockage | None:
        decision, event = self.decision, self.events[index]
        if self.holder_pk is not None:
            return Blockage(GapState.HELD, holder_pk=self.holder_pk)
        if self._is_past_the_horizon(event):
            return None
        after = decision.current.position if decision.current and decision.current.version is not None else None
        for span in spans.missing_between(after, event.position, decision.policy.first_version, self.given_up):
            if not self.aggregate.is_settled:
                if not self._has_timed_out(span, index):
                    return Blockage(GapState.OPEN, span)
                if decision.policy.on_gap_timeout != "skip":
                    return Blockage(GapState.TIMED_OUT, span)
            decision.skipped.append(span)
        return None

    def _has_timed_out(self, span: Span, index: int) -> bool:
        aggregate, before = self.aggregate, self.aggregate.blockage
        if before is None or (self.redriven and not self.redriven.isdisjoint(self.events[index:])):
            return False
        if not aggregate.overdue or (aggregate.first_pending and aggregate.first_pending <= (span.epoch, span.last)):
            return False
        return (before.missing is not None and before.missing[:2] == span[:2]) or self._has_waited_too_long(index)

    def _has_waited_too_long(self, index: int) -> bool:
        latest_start = self.decision.now - self.decision.policy.gap_timeout
        return any(event.received_at <= latest_start for event in self.events[index:])
