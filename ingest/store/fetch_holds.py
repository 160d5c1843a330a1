"""A gap does not time out while fetching may still fill it: it waits for its turn, or its tries bring events.

That ends after a few tries in a row that brought nothing, or once the producer has not answered for `gap_timeout`.
"""

from datetime import datetime

from ingest.models.fetching import FetchPace
from ingest.streams import Policy

PATIENCE = 3

# Of the row `gap`. A clock that started at or before `overdue` has run out.
HELD = f"""(
    gap.fetch_failures < {PATIENCE} AND (
        SELECT coalesce(pace.unanswered_since > {{overdue}}, true)
        FROM ingest_stream AS fetching LEFT JOIN ingest_fetchpace AS pace ON pace.stream = fetching.name
        WHERE fetching.name = {{stream}} AND fetching.policy ->> 'fetch' IS NOT NULL
    ) IS TRUE
)"""
_HELD_IN_BATCH = HELD.format(stream="wanted.stream", overdue="wanted.overdue")
# The start of a gap's clock as a batch sees it. One that is held never quite runs out.
CLOCK = f"""
    CASE WHEN gap.clock_started_at <= wanted.overdue AND {_HELD_IN_BATCH}
    THEN wanted.overdue + '1 ms' ELSE gap.clock_started_at END AS clock_started_at
"""


def is_answering(policy: Policy, now: datetime) -> bool:
    """The stream's part of `HELD`."""
    silent = FetchPace.objects.filter(stream=policy.name, unanswered_since__lte=now - policy.gap_timeout)
    return policy.fetch is not None and not silent.exists()
