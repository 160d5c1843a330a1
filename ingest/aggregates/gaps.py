"""What is missing and what waits, for each aggregate that stands still."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from ingest.apply.queries import IS_WAITING
from ingest.db import sql
from ingest.models import Gap, Stream
from ingest.ordering import spans
from ingest.ordering.facts import Span
from ingest.store import import_holds
from ingest.values import durations
from ingest.values.lifecycle import UNJUDGED, GapState
from ingest.values.versions import Version, decode

# How many of one aggregate's parked events a report looks at.
MOST_PARKED = 1000
_MID_HISTORY = 20

_GAPS = sql.Rows("wanted", "id int8, stream text, aggregate_id text, is_held bool")
_OF_GAP = "stream = wanted.stream AND aggregate_id = wanted.aggregate_id"
_DETAILS = f"""
    SELECT wanted.id, now.epoch, now.version, unjudged.*, parked.*, given_up.* FROM {_GAPS}
    LEFT JOIN LATERAL (
        SELECT epoch, version FROM ingest_projection
        WHERE {_OF_GAP} AND generation = (SELECT generation FROM ingest_stream WHERE name = wanted.stream) LIMIT 1
    ) AS now ON true, LATERAL (
        SELECT array_agg(epoch), array_agg(version), array_agg(state = 'parked' OR reason = 'gap_timeout') FROM (
            SELECT epoch, version, state, reason FROM ingest_event
            WHERE {_OF_GAP} AND (epoch, version) > (coalesce(now.epoch, -1), coalesce(now.version, '')) AND {IS_WAITING}
            ORDER BY epoch, version LIMIT {MOST_PARKED + 1}
        ) AS first
    ) AS parked, LATERAL (
        SELECT array_agg(epoch), array_agg(first), array_agg(last) FROM ingest_operatordecision
        WHERE {_OF_GAP} AND kind = 'give_up' AND (epoch, last) > (coalesce(now.epoch, -1), coalesce(now.version, ''))
    ) AS given_up, LATERAL (
        SELECT count(*) FROM (
            SELECT FROM ingest_event
            WHERE {_OF_GAP} AND wanted.is_held AND state IN ('retrying', 'parked', 'dead') AND reason = '{UNJUDGED}'
            LIMIT {MOST_PARKED + 1}
        ) AS first
    ) AS unjudged
"""


@dataclass(frozen=True)
class GapReport:
    gap: Gap
    current: Version | None
    current_epoch: int
    holes: list[Span]
    waiting: list[Span]
    # Those held behind a reset. Their epoch is not known, so they have no place among the others.
    unjudged: int
    waiting_count: int
    # More events are parked than this report covers.
    more: bool
    # None while the aggregate is held.
    deadline: datetime | None

    @property
    def missing(self) -> list[tuple[int, int]]:
        return [hole[1:] for hole in self.holes]

    @property
    def may_need_baseline(self) -> bool:
        """It has no state, and misses more of its start than disorder explains."""
        return self.current is None and self.gap.first is not None and self.gap.last - self.gap.first >= _MID_HISTORY


def unclosed() -> QuerySet[Gap]:
    return Gap.objects.filter(closed_at=None)


def describe(gaps: Iterable[Gap]) -> list[GapReport]:
    gaps = list(gaps)
    policies = dict(Stream.objects.values_list("name", "policy"))
    imports = import_holds.clock_starts(policies)
    for gap in gaps:
        if gap.state == GapState.OPEN:
            gap.clock_started_at = max(gap.clock_started_at, imports.get(gap.stream, gap.clock_started_at))
    rows = sql.run(_DETAILS, _GAPS([(gap.pk, gap.stream, gap.aggregate_id, bool(gap.holder_id)) for gap in gaps]))
    details = {pk: rest for pk, *rest in rows}
    return [_report(gap, policies[gap.stream], *details[gap.pk]) for gap in gaps]


def _report(
    gap: Gap, policy: dict[str, Any], epoch: int | None, version: str | None, unjudged: int, *arrays: Any
) -> GapReport:
    parked = [((e, decode(v)), waits) for e, v, waits in zip(*(array or () for array in arrays[:3]), strict=True)]
    # Under `latest` only a reset holds, and no version is waited for.
    parked = parked if policy["ordering"] == "sequence" else []
    given_up = [Span(e, decode(a), decode(b)) for e, a, b in zip(*(array or () for array in arrays[3:]), strict=True)]
    after = None if epoch is None else (epoch, decode(version))
    holes: list[Span] = []
    for position, _ in parked[:MOST_PARKED]:
        holes += spans.missing_between(after, position, policy["first_version"], given_up)
        after = position
    waiting = [position for position, waits in parked[:MOST_PARKED] if waits]
    return GapReport(
        gap=gap,
        current=decode(version),
        current_epoch=epoch or 0,
        holes=holes,
        waiting=spans.runs(waiting),
        unjudged=min(unjudged, MOST_PARKED),
        waiting_count=len(waiting) + min(unjudged, MOST_PARKED),
        more=max(len(parked), unjudged) > MOST_PARKED,
        deadline=None if gap.epoch is None else gap.clock_started_at + durations.parse(policy["gap_timeout"]),
    )
