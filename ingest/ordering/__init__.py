"""The ordering rules, free of Django and of I/O: (policy, aggregate) -> what becomes of its events."""

from datetime import datetime

from ingest.ordering import latest, rebuild, sequence, unordered
from ingest.ordering.facts import Aggregate, Blockage, Event, Projector
from ingest.ordering.turn import Turn
from ingest.streams.config.policy import Policy
from ingest.values.lifecycle import UNJUDGED, GapState, Trigger


def decide(policy: Policy, aggregate: Aggregate, projector: Projector, now: datetime) -> Turn:
    """Decide an aggregate's arrivals. Every path that can change a projection comes through here."""
    turn = Turn(policy, aggregate, projector, now)
    if aggregate.is_rebased and turn.current:
        (latest.rebase if policy.ordering == "latest" else rebuild.refold_from_baseline)(turn)
    ordered = []
    for event in aggregate.arrivals:
        if event.trigger == Trigger.WITHDRAWAL:
            _withdraw(turn, event)
        elif policy.ordering == "none" or event.version is None:
            unordered.decide(turn, event)
        else:
            ordered.append(event)
    if policy.ordering == "latest":
        latest.decide(turn, ordered)
    elif policy.ordering == "sequence":
        sequence.decide(turn, ordered)
    if turn.reset_pk and (aggregate.has_unjudged or any(event.reason == UNJUDGED for event in ordered)):
        turn.blockage = Blockage(GapState.HELD, holder_pk=turn.reset_pk)
    return turn


def _withdraw(turn: Turn, event: Event) -> None:
    if turn.current is None or not turn.policy.projects(event.version, event.type) or turn.is_covered(event):
        turn.withdrawn(event)
    elif turn.has_time_for(event):
        (latest.withdraw if turn.policy.ordering == "latest" else rebuild.refold_without)(turn, event)
