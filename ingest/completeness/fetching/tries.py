"""The latest tries for each aggregate, and what they say of its gap."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from ingest.completeness.fetching import actions, pace, pieces
from ingest.db import sql
from ingest.models import Gap
from ingest.models.fetching import FetchOutcome, FetchPace, FetchTry
from ingest.ordering.facts import Span
from ingest.store import erased, fetch_holds
from ingest.streams import configuration
from ingest.values.versions import encode

KEPT = 10
KEPT_FOR = timedelta(days=7)

_MADE = sql.Rows(
    "made",
    "aggregate_id text, at timestamptz, epoch int8, first text, last text, "
    "outcome text, status int8, stored int8, problem text",
)
_PIECES = sql.Rows("piece", "number int8, aggregate_id text, epoch int8, first text, last text")
_BROUGHT_BEFORE = f"""
    SELECT number FROM {_PIECES}, LATERAL (
        SELECT FROM ingest_fetchtry WHERE stream = %(stream)s AND aggregate_id = piece.aggregate_id
        AND (epoch, first, last) IS NOT DISTINCT FROM (piece.epoch, piece.first, piece.last) AND stored > 0 LIMIT 1
    ) AS earlier
"""
_ADD = f"""
    WITH added AS (
        INSERT INTO ingest_fetchtry (stream, {_MADE.columns})
        SELECT * FROM (SELECT %(stream)s::text AS stream, * FROM {_MADE}) AS wanted
        WHERE ({erased.OF_WANTED}) IS NULL
        RETURNING aggregate_id
    )
    DELETE FROM ingest_fetchtry WHERE id = ANY (ARRAY(
        SELECT id FROM (SELECT aggregate_id, count(*) FROM added GROUP BY 1) AS new, LATERAL (
            SELECT id FROM ingest_fetchtry WHERE stream = %(stream)s AND aggregate_id = new.aggregate_id
            ORDER BY id DESC OFFSET {KEPT} - new.count FOR UPDATE SKIP LOCKED
        ) AS surplus
    ) || ARRAY(
        SELECT id FROM ingest_fetchtry WHERE stream = %(stream)s AND at < %(old)s
        ORDER BY at LIMIT 100 FOR UPDATE SKIP LOCKED
    ))
"""


@dataclass(frozen=True)
class Fetching:
    # Newest first.
    tries: list[FetchTry]
    # The earliest time of the next try. None while one is in flight, or the stream is paused.
    next_at: datetime | None
    is_in_flight: bool
    # Fetching may still fill it, so it does not time out even if its deadline has passed.
    holds_deadline: bool
    # Why the producer is left alone, if it has failed for several gaps in a row or has asked for a pause.
    producer_problem: str


def tries_of(gaps: Sequence[Gap]) -> dict[int, Fetching]:
    """By gap, for those that are being fetched."""
    policies, now = configuration().streams, timezone.now()
    gaps = [gap for gap in gaps if gap.stream in policies and policies[gap.stream].fetch and actions.is_fetchable(gap)]
    if not gaps:
        return {}
    streams, made = {gap.stream for gap in gaps}, defaultdict(list)
    rows = FetchTry.objects.filter(stream__in=streams, aggregate_id__in={gap.aggregate_id for gap in gaps})
    for one in rows.order_by("-pk"):
        made[one.stream, one.aggregate_id].append(one)
    producers = FetchPace.objects.in_bulk(streams)
    running = set(actions.running_streams().filter(name__in=streams).values_list("name", flat=True))
    found = {}
    for gap in gaps:
        policy, producer = policies[gap.stream], producers.get(gap.stream) or FetchPace()
        assert policy.fetch is not None
        is_in_flight = producer.leases.get(str(gap.pk), 0) > now.timestamp()
        due = gap.fetch_at or gap.opened_at + policy.fetch.wait_under(policy)
        next_at = max(due, now, producer.quiet_until or now, producer.probe_at or now)
        is_answering = (producer.unanswered_since or now) > now - policy.gap_timeout
        is_left_alone = pace.is_broken(producer) or (producer.quiet_until or now) > now
        found[gap.pk] = Fetching(
            tries=[one for one in made[gap.stream, gap.aggregate_id] if one.at >= gap.opened_at],
            next_at=next_at if gap.stream in running and not is_in_flight else None,
            is_in_flight=is_in_flight,
            holds_deadline=gap.state != "timed_out" and gap.fetch_failures < fetch_holds.PATIENCE and is_answering,
            producer_problem=producer.problem if is_left_alone else "",
        )
    return found


def add(stream: str, made: Sequence[FetchTry]) -> None:
    """A sound answer has no outcome yet, and gets it here."""
    asked = [(n, one.aggregate_id, one.epoch, encode(one.first), encode(one.last)) for n, one in enumerate(made)]
    repeated = {number for (number,) in sql.run(_BROUGHT_BEFORE, _PIECES(asked) | {"stream": stream})}
    rows = []
    for one, (number, aggregate_id, *piece) in zip(made, asked, strict=True):
        one.outcome = one.outcome or _judge(one, has_brought_before=number in repeated)
        rows.append((aggregate_id, one.at, *piece, str(one.outcome), one.status, one.stored, one.problem))
    sql.run(_ADD, _MADE(rows) | {"stream": stream, "old": made[0].at - KEPT_FOR})


def _judge(made: FetchTry, has_brought_before: bool) -> FetchOutcome:
    """If an earlier try brought events and just the same is missing, such events are no progress."""
    piece = Span(made.epoch, made.first, made.last)
    if made.stored and has_brought_before:
        made.stored, made.problem = 0, "The events that came did not fill the gap."
    if not made.stored:
        return FetchOutcome.EMPTY
    is_partial = pieces.is_counted(piece) and made.stored <= piece.last - piece.first
    return FetchOutcome.PARTIAL if is_partial else FetchOutcome.FILLED
