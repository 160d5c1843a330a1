"""For each way in which a delivery fails: what it means, the likely fix, and what each action will do."""

from typing import NamedTuple

from ingest.models import Delivery
from ingest.values.delivery import DeliveryOutcome as Outcome


class Failure(NamedTuple):
    what: str
    fix: str


_FAILURES: dict[str, Failure] = {
    Outcome.RATE_LIMITED: Failure(
        "The receiver asked Inorder to slow down",
        "Inorder waits as long as it is asked to, and spends no retry. "
        "If this is frequent, give the destination a lower rate.",
    ),
    Outcome.AUTH_FAILED: Failure(
        "The receiver or a proxy refused Inorder's credentials",
        "A token has probably expired, or the two sides have different signing secrets. "
        "A new secret on Inorder's side needs a restart.",
    ),
    Outcome.DESTINATION_NOT_FOUND: Failure(
        "Nothing takes messages at this address",
        "The endpoint has moved or is gone, or its host is unknown. "
        "Bring it back, or correct the destination's url and restart Inorder. Redirects are not followed.",
    ),
    Outcome.VALIDATION_FAILED: Failure(
        "The receiver rejected this message",
        "The same message would get the same answer, so it is not retried. Fix what the receiver objects to. "
        "If it rejects every message, check the destination's url and the receiver's allowed hosts.",
    ),
    Outcome.SERVER_ERROR: Failure(
        "The receiver could not handle the message just then",
        "It failed, or was busy. Look in its log for the time of the attempt.",
    ),
    Outcome.TIMEOUT: Failure(
        "No answer came in time",
        "The receiver may still have acted on the message. Have it answer sooner, or raise the destination's timeout.",
    ),
    Outcome.NETWORK_ERROR: Failure(
        "The receiver could not be reached",
        "Check that it is running, that its certificate is valid, and that no firewall or proxy is in the way.",
    ),
    Outcome.HANDLER_ERROR: Failure(
        "The handler failed",
        "Its database writes were rolled back. Mend the cause of the error. Changed code needs a restart of Inorder.",
    ),
}


def explain(outcome: str) -> Failure:
    return _FAILURES[outcome]


def of_group(outcome: str) -> Failure:
    what, fix = _FAILURES[outcome]
    if outcome == Outcome.VALIDATION_FAILED:
        return Failure("The receiver rejected these messages", "Open one to read the answer. Mend that, then redrive.")
    return Failure(what, f"{fix} Then redrive.")


def of_redrive(delivery: Delivery) -> str:
    what = "the aggregate's current state" if delivery.sends_state else "it"
    return f"Sends {what} again with a fresh retry budget, under the same key, so the receiver can tell a repeat."


def of_discard(delivery: Delivery, holds_its_aggregate: bool) -> str:
    if delivery.sends_state:
        return "The receiver goes without this state until the aggregate next changes."
    if holds_its_aggregate:
        return "The receiver never gets this event, and its aggregate's later ones are sent without it."
    return "The receiver never gets this event."
