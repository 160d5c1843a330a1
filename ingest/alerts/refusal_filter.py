"""Tells refusals that anyone may have caused from those that cost the real sender events.

Anyone can be refused, and who it was is not known. So most refusals are sent out only once they look like a sender's:
it no longer gets in, or it keeps coming back. All of them show in the console.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from ingest.alerts import refusals
from ingest.alerts.refusals import SEVERAL, Refused
from ingest.streams import Policy, configuration
from ingest.streams.signatures import MISTIMED

LOCKED_OUT_FOR = timedelta(minutes=2)
KEEPS_COMING_FOR = timedelta(minutes=10)
MANY = 100
# How every cause begins whose request had no credentials at all, as a scanner's has none.
_BARE = "The request has no "


def stray(streams: Collection[str], now: datetime) -> list[str]:
    """Those of these streams whose refusals nobody should be woken for, as yet or any more."""
    refused = defaultdict(list)
    for row in refusals.unresolved(now) if streams else ():
        refused[row.stream].append(row)
    policies = configuration().streams
    return [name for name in streams if not _is_the_sender(policies.get(name), refused[name], now)]


def _is_the_sender(policy: Policy | None, rows: list[Refused], now: datetime) -> bool:
    def is_locked_out(these: list[Refused]) -> bool:
        """The stream has accepted no request since these, and has had the time to."""
        after = [row for row in these if row.accepted_at is None or row.last_at > row.accepted_at]
        return any(now - max(row.first_at, row.accepted_at or row.first_at) >= LOCKED_OUT_FOR for row in after)

    if any(row.outcome in ("too_large", "rate_limited") or row.cause.startswith(MISTIMED) for row in rows):
        return True
    # Even with no credentials: a proxy may strip the header, or the sender may have been given no secret.
    if is_locked_out(rows) and _span(rows) >= KEEPS_COMING_FOR:
        return True
    wrong = [row for row in rows if not row.cause.startswith(_BARE)]
    if wrong and policy and policy.sender and not policy.sender.retries:
        # Its events will not come back by themselves once the secret is fixed.
        return True
    # One of several producers may have the wrong secret, while the others get in.
    amount = sum(row.amount for row in wrong)
    return is_locked_out(wrong) or amount >= MANY or (amount >= SEVERAL and _span(wrong) >= KEEPS_COMING_FOR)


def _span(rows: list[Refused]) -> timedelta:
    return max(row.last_at for row in rows) - min(row.first_at for row in rows)
