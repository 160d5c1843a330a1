"""For each way in which a delivery fails: what it means, the likely fix, and what each action will do."""

from ingest.deadletters import reasons
from ingest.models import Delivery


def of_redrive(delivery: Delivery) -> str:
    what = "the aggregate's current state" if delivery.sends_state else "it"
    return f"Sends {what} again with a fresh retry budget, under the same key, so the receiver can tell a repeat."


def of_discard(delivery: Delivery, holds_its_aggregate: bool) -> str:
    if delivery.sends_state:
        return "The receiver goes without this state until the aggregate next changes."
    if holds_its_aggregate:
        return "The receiver never gets this event, and its aggregate's later ones are sent without it."
    return "The receiver never gets this event."


def explain(outcome: str) -> reasons.Advice:
    return reasons.DELIVERY_REASONS[outcome].one
