"""`sequence`: every version is applied, in order. What comes early waits in a line."""

from ingest.ordering import counters, resets, spans
from ingest.ordering.facts import Blockage, Event, Span
from ingest.ordering.rebuild import refold_with
from ingest.ordering.turn import Turn
from ingest.values.lifecycle import GapState, Reason, State, Trigger


def decide(turn: Turn, arrivals: list[Event]) -> None:
    _Walk(turn, arrivals).run()


def waiting_detail(blockage: Blockage) -> str:
    """What an attempt says of an event that waits behind `blockage`."""
    if blockage.missing is None:
        return "Held until a failure, conflict or reset of this aggregate is settled."
    if blockage.state == GapState.TIMED_OUT:
        return f"Timed out waiting for {spans.name(blockage.missing)}."
    return f"Waiting for {spans.name(blockage.missing)}."


class _Walk:
    """One pass over the arrivals and the line together, in version order."""

    def __init__(self, turn: Turn, arrivals: list[Event]) -> None:
        self.turn, self.aggregate = turn, turn.aggregate
        self.arrivals = set(arrivals)
        line, chosen = self.aggregate.line, self.aggregate.chosen
        # Among equals the last chosen goes first, so that it replaces its rivals before one of them applies.
        self.events = sorted(
            self.arrivals.union(line), key=lambda e: (e.position, -chosen.get(e.pk, 0), e.state == State.PENDING, e.pk)
        )
        # Past the end of a cut line, events may wait that this turn cannot see.
        self.horizon = line[-1].position if self.aggregate.line_is_cut else None
        self.holder_pk = turn.reset_pk or self.aggregate.conflict_pk
        self.given_up = list(self.aggregate.given_up)
        self.redriven = {event for event in arrivals if event.trigger == Trigger.REDRIVE}

    def run(self) -> None:
        turn = self.turn
        for index, event in enumerate(self.events):
            if event.state == State.STALE:
                continue
            arrived = event in self.arrivals
            if arrived and turn.postponed:
                turn.postponed.append(event)
            elif not arrived or self._joins_the_line(event):
                self._place(index, arrived)
        if self.holder_pk is not None and (turn.blockage or self.horizon):
            turn.blockage = Blockage(GapState.HELD, holder_pk=self.holder_pk)
        elif self.horizon and not turn.blockage:
            turn.unfinished = True

    def _joins_the_line(self, event: Event) -> bool:
        turn = self.turn
        is_new = event.state == State.PENDING and event.trigger != Trigger.REDRIVE
        if is_new and resets.is_held(turn, event):
            return False
        if counters.is_covered(turn, event) or not counters.takes_its_version(turn, event):
            if event.reason in (Reason.VERSION_CONFLICT, Reason.VERSION_RESET):
                self.holder_pk = self.holder_pk or event.pk
            return False
        if turn.current is None or turn.current.version is None or event.position > turn.current.position:
            return True
        if is_new:
            detail = f"Version {event.version} was given up, and version {turn.current.version} is already applied."
            if event.epoch != turn.current.epoch:
                detail = f"It belongs to epoch {event.epoch}, and epoch {turn.current.epoch} has already begun."
            turn.dead(event, Reason.ARRIVED_AFTER_SKIP, detail)
        elif turn.has_time_for(event):
            refold_with(turn, event)
        return False

    def _place(self, index: int, arrived: bool) -> None:
        turn, event = self.turn, self.events[index]
        if not (turn.blockage or turn.unfinished):
            turn.blockage = self._blockage(index)
        if not (turn.blockage or turn.unfinished):
            self._take(event, arrived)
        if arrived and turn.blockage:
            self._wait(event, turn.blockage)
        elif arrived and turn.unfinished and not turn.postponed:
            turn.park(event, "Waiting for earlier versions, which are being applied.")

    def _take(self, event: Event, arrived: bool) -> None:
        """Nothing that this turn can see stands before the event."""
        turn = self.turn
        if not arrived and not event.awaits_release:
            self.holder_pk = event.pk
        elif self._is_past_the_horizon(event):
            turn.unfinished = True
        elif not arrived and not turn.projector.has_time_for(event):
            turn.unfinished, turn.resume_with = True, event
        elif arrived and not turn.has_time_for(event):
            turn.unfinished = True
        elif (
            resets.is_caught(turn, event) or (state := turn.project(event, turn.current and turn.current.state)) is None
        ):
            self.holder_pk = event.pk
        else:
            turn.advance(event, state)
            turn.applied(event)
            counters.replace_rivals(turn, event)

    def _wait(self, event: Event, blockage: Blockage) -> None:
        if blockage.state == GapState.TIMED_OUT:
            self.turn.dead(event, Reason.GAP_TIMEOUT, waiting_detail(blockage))
        else:
            self.turn.park(event, waiting_detail(blockage))
            self.turn.restarts_clock |= event in self.redriven

    def _is_past_the_horizon(self, event: Event) -> bool:
        return self.horizon is not None and event.position > self.horizon

    def _blockage(self, index: int) -> Blockage | None:
        turn, event = self.turn, self.events[index]
        if self.holder_pk is not None:
            return Blockage(GapState.HELD, holder_pk=self.holder_pk)
        if self._is_past_the_horizon(event):
            return None
        after = turn.current.position if turn.current and turn.current.version is not None else None
        for span in spans.missing_between(after, event.position, turn.policy.first_version, self.given_up):
            if not self.aggregate.is_settled:
                if not self._has_timed_out(span, index):
                    return Blockage(GapState.OPEN, span)
                if turn.policy.on_gap_timeout != "skip":
                    return Blockage(GapState.TIMED_OUT, span)
            turn.skipped.append(span)
        return None

    def _has_timed_out(self, span: Span, index: int) -> bool:
        aggregate, before = self.aggregate, self.aggregate.blockage
        if before is None or (self.redriven and not self.redriven.isdisjoint(self.events[index:])):
            return False
        if not aggregate.overdue or (aggregate.first_pending and aggregate.first_pending <= (span.epoch, span.last)):
            return False
        return (before.missing is not None and before.missing[:2] == span[:2]) or self._has_waited_too_long(index)

    def _has_waited_too_long(self, index: int) -> bool:
        latest_start = self.turn.now - self.turn.policy.gap_timeout
        return any(event.received_at <= latest_start for event in self.events[index:])
