"""Folds a replay's events through the one decision function, a page at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from django.utils import timezone

from ingest.apply import folds, queries
from ingest.apply.loading import loader
from ingest.apply.payloads import Payloads
from ingest.apply.stream_projector import StreamProjector
from ingest.db import sql
from ingest.db.time_limit import TimeLimit
from ingest.models import Replay, ReplayFailure
from ingest.ordering.facts import Aggregate, Event
from ingest.replay import skips
from ingest.streams import Policy
from ingest.values.lifecycle import Staleness, State
from ingest.values.versions import encode

START = ["", -1, ""]

_AS_READ = ", ".join(
    f"CASE WHEN moved THEN listed.{name} ELSE event.{name} END"
    if name in ("version", "type", "deleted", "fingerprint", "occurred_at")
    else f"listed.{name}"
    if name in ("aggregate_id", "epoch")
    else f"event.{name}"
    for name in queries.EVENT.split(", ")
)
_PAGE = f"""
    SELECT {_AS_READ}, listed.place, listed.error FROM (
        SELECT * FROM ingest_replayevent
        WHERE replay_id = %(replay)s AND (aggregate_id, epoch, place) > (%(aggregate)s, %(epoch)s, %(place)s)
          {{and_only}}
        -- The events of one version are decided together.
        ORDER BY aggregate_id, epoch, place FETCH FIRST (%(limit)s) ROWS WITH TIES
    ) AS listed LEFT JOIN LATERAL (SELECT * FROM ingest_event WHERE id = listed.event_id LIMIT 1) AS event ON true
    ORDER BY listed.aggregate_id, listed.epoch, listed.place, listed.event_id
"""
_EARLIER = f"""
    SELECT {_AS_READ} FROM ingest_replayevent AS listed JOIN ingest_event AS event ON event.id = listed.event_id
    WHERE replay_id = %(replay)s AND listed.aggregate_id = %(aggregate)s AND listed.error = ''
      AND (listed.epoch, place) < (%(epoch)s, %(place)s) AND state || '' IN ('applied', 'stale')
    ORDER BY listed.epoch DESC, place DESC FETCH FIRST 50 ROWS WITH TIES
"""
_ALL, _ONLY = _PAGE.format(and_only=""), _PAGE.format(and_only="AND aggregate_id = ANY (%(ids)b::text[])")
_ROWS = sql.Rows(
    "folded",
    "aggregate_id text, epoch int8, version text, state json, deleted bool, event_id int8, void bool, tied bool,"
    "occurred_at timestamptz",
)
_WRITE = f"""
    INSERT INTO ingest_projection (stream, generation, updated_at, revision, {_ROWS.columns})
    SELECT %(stream)s, %(generation)s, %(now)s, 0, * FROM {_ROWS}
    ON CONFLICT (stream, generation, aggregate_id) DO UPDATE
    SET epoch = excluded.epoch, version = excluded.version, state = excluded.state, deleted = excluded.deleted,
        event_id = excluded.event_id, void = excluded.void, tied = excluded.tied, occurred_at = excluded.occurred_at
"""


class Page(NamedTuple):
    # Those that are applied or stale live, as they are there, each with why it cannot be read today.
    events: list[tuple[Event, str]]
    # None after the last page.
    cursor: list[Any] | None


class _Projector(StreamProjector):
    """Its history is what earlier pages have folded, as the replay reads it."""

    def __init__(self, replay: Replay, policy: Policy, arrivals: dict[str, list[Event]], limit: TimeLimit) -> None:
        super().__init__(policy, Payloads(policy), limit)
        self._payloads.prefetch(event for events in arrivals.values() for event in events)
        self._replay, self._arrivals = replay, arrivals

    def history(self, aggregate_id: str, newest_first: bool = False) -> Iterable[Event]:
        """Only a partial snapshot asks for it, and that newest first."""
        return (event for event in self._below(self._arrivals[aggregate_id][0]) if _counts(self._policy, event))

    def _below(self, event: Event) -> Iterator[Event]:
        own = {"replay": self._replay.pk, "aggregate": event.aggregate_id}
        while rows := sql.run(_EARLIER, own | {"epoch": event.epoch, "place": encode(event.version)}):
            self._payloads.prefetch_page(page := list(map(queries.to_event, rows)))
            yield from page
            event = page[-1]


def load(replay: Replay, cursor: list[Any], limit: int, only: Sequence[str] | None = None) -> Page:
    params = dict(zip(("aggregate", "epoch", "place"), cursor, strict=True)) | {"replay": replay.pk, "limit": limit}
    rows = sql.run(_ALL, params) if only is None else sql.run(_ONLY, params | {"ids": sql.Array("text", only)})
    listed = [(queries.to_event(columns), place, error) for *columns, place, error in rows]
    finished = [(event, error) for event, _, error in listed if event.state in (State.APPLIED, State.STALE)]
    if len(listed) < limit:
        return Page(finished, None)
    last, place, _ = listed[-1]
    return Page(finished, [last.aggregate_id, last.epoch, place])


def fold(replay: Replay, policy: Policy, page: Page, failure: str = "") -> None:
    """With `failure`, the page's events are not tried but fail with it."""
    must_hold = {event.pk: event.aggregate_id for event, _ in page.events if event.state == State.APPLIED}
    failures = {event.pk: (error or failure, "") for event, error in page.events if error or failure}
    arrivals: defaultdict[str, list[Event]] = defaultdict(list)
    for event, _ in page.events:
        if event.pk not in failures and _counts(policy, event):
            arrivals[event.aggregate_id].append(event)
    aggregates = {id: Aggregate(id, events) for id, events in arrivals.items()}
    loader.load_projections(policy, replay.generation, aggregates)
    with TimeLimit(policy.projector_timeout.total_seconds()) as limit:
        decisions = folds.fold(policy, aggregates, _Projector(replay, policy, arrivals, limit))

    rows = [
        (decision.aggregate.id, new.epoch, encode(new.version), *new[3:])
        for decision in decisions
        if (new := decision.current) and decision.changed
    ]
    sql.run(_WRITE, {"stream": replay.stream, "generation": replay.generation, "now": timezone.now()} | _ROWS(rows))
    skips.note(replay, decisions)
    # In a sequence a failing event holds those that follow, whatever it was live.
    if policy.ordering == "sequence":
        must_hold |= {event.pk: id for id, events in arrivals.items() for event in events}
    failures |= {
        v.event_pk: (v.detail, v.trace)
        for decision in decisions
        for v in decision.verdicts
        if v.state in (State.DEAD, State.RETRYING)
    }
    replay.failed += len(
        ReplayFailure.objects.bulk_create(
            ReplayFailure(
                replay=replay, stream=replay.stream, aggregate_id=must_hold[pk], event_id=pk, error=error, trace=trace
            )
            for pk, (error, trace) in failures.items()
            if pk in must_hold
        )
    )


def _counts(policy: Policy, event: Event) -> bool:
    if not (event.aggregate_id and policy.projector_name and policy.projects(event.version, event.type)):
        return False
    return event.reason not in (Staleness.REPEAT, Staleness.REPLACED, Staleness.BASELINE)
