"""Which refusals are still going on. A cause is over once a request has got in after it, and it has not come back."""

from datetime import datetime
from typing import NamedTuple

from ingest.db import sql
from ingest.store import counts

SEVERAL = 5

# Only a request over HTTP shows that the sender gets in, and none shows that an oversized one would.
# A cause with several runs is intermittent, as when one of two producers has the wrong secret, and must rest longer.
# Any other rests just long enough to be paged. Anyone can post to a name that they made up, so that is no alert.
UNRESOLVED = f"""
    SELECT stream, outcome, cause, accepted_at, last_at,
        CASE WHEN is_intermittent THEN first_at ELSE coalesce(run_started_at, first_at) END AS first_at,
        CASE WHEN is_intermittent THEN count ELSE coalesce(run_count, count) END AS amount
    FROM (
        SELECT *, {counts.last_at("r.stream", counts.HTTP)} AS accepted_at,
            sum(runs) OVER (PARTITION BY stream, outcome, cause) >= {SEVERAL} AS is_intermittent
        FROM ingest_refusal AS r
        WHERE hour >= %(now)s - interval '2 hours' AND last_at > %(now)s - interval '1 hour' AND stream <> ''
    ) AS recent
    WHERE outcome = 'too_large' OR accepted_at IS NULL OR accepted_at <= last_at
       OR last_at > %(now)s - CASE WHEN is_intermittent THEN interval '15 minutes' ELSE interval '20 seconds' END
"""


class Refused(NamedTuple):
    stream: str
    outcome: str
    cause: str
    # When the stream last accepted a request.
    accepted_at: datetime | None
    last_at: datetime
    first_at: datetime
    amount: int


def unresolved(now: datetime) -> list[Refused]:
    return [Refused(*row) for row in sql.run(UNRESOLVED, {"now": now})]
