"""A group of dead letters with one cause, as its row tells it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from consoleapp.access.masks import Mask
from consoleapp.letters import advice, failures
from ingest.models import Cause, CauseHour

_HOURS = 24
TREND = timedelta(hours=_HOURS)
# One death beside thousands must still show.
_LOWEST_BAR = 8


class Group(NamedTuple):
    cause: Cause
    what: str
    fix: str
    pattern: str
    # How many died within `TREND`, and each hour's bar in percent of the highest.
    today: int
    trend: list[int]


def describe(cause: Cause, hours: Iterable[CauseHour], now: datetime, mask: Mask) -> Group:
    amounts = [0] * _HOURS
    for hour in hours:
        if hour.cause_id == cause.pk:
            # Another host's clock may be a little ahead.
            amounts[-1 - max((now - hour.hour) // timedelta(hours=1), 0)] += hour.count
    trend = [amount and max(100 * amount // max(amounts), _LOWEST_BAR) for amount in amounts]
    what, fix = failures.of_group(cause.reason) if cause.destination else advice.of_group(cause.reason)
    return Group(cause, what, fix, mask.text(cause.pattern, cause.reason), sum(amounts), trend)
