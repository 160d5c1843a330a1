"""The ordering rules, free of Django and of I/O: (policy, aggregate) -> what becomes of its events."""

from datetime import datetime

from ingest.ordering import latest, rebuild, sequence, unordered
from ingest.ordering.decision import Decision
from ingest.ordering.facts import Aggregate, Blockage, Event, Projector
from ingest.streams.config.policy import Policy
from ingest.values.lifecycle import UNJUDGED, GapState, Trigger


def decide(policy: Policy, aggregate: Aggregate, projector: Projector, now: datetime) -> Decision:
    """Decide an aggregate's arrivals. Every path that can change a projection comes through here."""
    decision = Decision(policy, aggregate, projector, now)
    if aggregate.is_rebased and decision.current:
        (latest.rebase if policy.ordering == "latest" else rebuild.from_baseline)(decision)
    ordered = []
    for event in aggregate.arrivals:
        if event.trigger == Trigger.WITHDRAWAL:
            _withdraw(decision, event)
        elif policy.ordering == "none" or event.version is None:
            unordered.decide(decision, event)
        else:
            ordered.append(event)
    if policy.ordering == "latest":
        latest.decide(decision, ordered)
    elif policy.ordering == "sequence":
        sequence.decide(decision, ordered)
    if decision.reset_pk and (aggregate.has_unjudged or any(event.reason == UNJUDGED for event in ordered)):
        decision.blockage = Blockage(GapState.HELD, holder_pk=decision.reset_pk)
    return decision


def _withdraw(decision: Decision, event: Event) -> None:
    if (
        decision.current is None
        or not decision.policy.projects(event.version, event.type)
        or decision.is_covered(event)
    ):
        decision.withdrawn(event)
    elif decision.has_time_for(event):
        (latest.withdraw if decision.policy.ordering == "latest" else rebuild.without_event)(decision, event)
