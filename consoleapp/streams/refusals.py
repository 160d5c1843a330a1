"""What to do about refused requests: fix the cause, then get the events back."""

from ingest.streams import configuration
from ingest.streams.signatures import MISTIMED

_FIXES = {
    "auth_failed": "Give the stream and its sender the same secret, and let no proxy change headers or body.",
    "destination_not_found": "If it is a sender of yours, correct its URL or add the stream.",
    "incomplete": "Check the network, and the timeouts of the sender and of any proxy.",
    "too_large": "Have the sender split its requests.",
    "rate_limited": "It was told to retry once the backlog is gone.",
}


def fix(outcome: str, cause: str = "") -> str:
    if cause.startswith(MISTIMED):
        return "Check this host's clock, and whatever queues requests in front of it."
    return _FIXES.get(outcome, "")


def way_back(stream: str) -> str:
    policy = configuration().streams.get(stream)
    own = policy.sender.recovery if policy and policy.sender else ""
    return own or "Unless the sender retries by itself, have it resend this period."
