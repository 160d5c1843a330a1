"""The versions that aggregates miss: all of them, for their producer, and stored events that might have been them."""

from collections.abc import Iterator, Sequence

from django.db.models import QuerySet

from ingest.aggregates.gaps import GapReport
from ingest.apply.queries import IS_WAITING
from ingest.db import sql
from ingest.models import Gap, OperatorDecision, Stream
from ingest.ordering import spans
from ingest.ordering.facts import Span
from ingest.values.versions import decode, encode

STEP = 200
_RANGES_SEARCHED = 5

_WANTED = sql.Rows("wanted", "gap_id int8, stream text, aggregate_id text, epoch int8, first text, last text")
_OF_GAP = "stream = wanted.stream AND aggregate_id = wanted.aggregate_id"
# Invalid events and unclaimed ids cannot be applied, so their versions count as missing.
_UNUSABLE = f"""
    SELECT gap_id, found.* FROM {_WANTED}, LATERAL (
        SELECT id, version FROM ingest_event
        WHERE {_OF_GAP} AND epoch = wanted.epoch AND version BETWEEN first AND last
          AND state IN ('retrying', 'parked', 'dead') AND (fingerprint IS NULL OR reason = 'id_conflict')
        ORDER BY version LIMIT 1
    ) AS found ORDER BY version DESC
"""
_GAPS = sql.Rows("wanted", "id int8, stream text, aggregate_id text")
_CURRENT = f"""
    SELECT wanted.id, now.* FROM {_GAPS}, LATERAL (
        SELECT epoch, version FROM ingest_projection
        WHERE {_OF_GAP} AND generation = (SELECT generation FROM ingest_stream WHERE name = wanted.stream)
          AND version IS NOT NULL LIMIT 1
    ) AS now
"""
_STARTS = sql.Rows("wanted", "id int8, stream text, aggregate_id text, epoch int8, version text")
_PARKED = f"""
    SELECT wanted.id, parked.* FROM {_STARTS}, LATERAL (
        SELECT epoch, version FROM ingest_event
        WHERE {_OF_GAP} AND (epoch, version) > (wanted.epoch, wanted.version) AND {IS_WAITING}
        ORDER BY epoch, version LIMIT {STEP}
    ) AS parked ORDER BY 1, 2, 3
"""


def unusable_events(reports: Sequence[GapReport]) -> dict[int, tuple[int, int]]:
    """By gap: the key and version of the first dead letter that carries a missing version."""
    wanted = [
        (gap.pk, gap.stream, gap.aggregate_id, gap.epoch or 0, encode(first), encode(last))
        for report in reports
        for gap in [report.gap]
        for first, last in report.missing[:_RANGES_SEARCHED]
    ]
    return {gap_pk: (pk, decode(version)) for gap_pk, pk, version in sql.run(_UNUSABLE, _WANTED(wanted))}


def ranges(gaps: QuerySet[Gap]) -> Iterator[tuple[Gap, Span]]:
    """Every missing range, however long the lines are, in flat memory."""
    sequences = Stream.objects.filter(policy__ordering="sequence").values_list("name", "policy")
    first_versions = {name: policy["first_version"] for name, policy in sequences}
    gaps, after = gaps.filter(stream__in=first_versions), 0
    while some := list(gaps.filter(id__gt=after).order_by("id")[:STEP]):
        yield from _ranges({gap.pk: gap for gap in some}, first_versions)
        after = some[-1].pk


def _ranges(gaps: dict[int, Gap], first_versions: dict[str, int]) -> Iterator[tuple[Gap, Span]]:
    given_up = _given_up(list(gaps.values()))
    rows = sql.run(_CURRENT, _GAPS([(gap.pk, gap.stream, gap.aggregate_id) for gap in gaps.values()]))
    reached = dict.fromkeys(gaps, (-1, 0)) | {pk: (epoch, decode(version)) for pk, epoch, version in rows}
    while reached:
        starts = [(pk, gaps[pk].stream, gaps[pk].aggregate_id, at[0], encode(at[1])) for pk, at in reached.items()]
        read = dict.fromkeys(reached, 0)
        for pk, epoch, version in sql.run(_PARKED, _STARTS(starts)):
            gap, position = gaps[pk], (epoch, decode(version))
            skipped = given_up.get((gap.stream, gap.aggregate_id), [])
            for span in spans.missing_between(reached[pk], position, first_versions[gap.stream], skipped):
                yield gap, span
            reached[pk], read[pk] = position, read[pk] + 1
        reached = {pk: position for pk, position in reached.items() if read[pk] == STEP}


def _given_up(gaps: list[Gap]) -> dict[tuple[str, str], list[Span]]:
    subjects = {"stream__in": {gap.stream for gap in gaps}, "aggregate_id__in": [gap.aggregate_id for gap in gaps]}
    found: dict[tuple[str, str], list[Span]] = {}
    for one in OperatorDecision.objects.filter(kind=OperatorDecision.Kind.GIVE_UP, **subjects):
        found.setdefault((one.stream, one.aggregate_id), []).append(Span(one.epoch, one.first, one.last))
    return found
