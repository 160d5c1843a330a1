"""Opens, updates and closes gaps as a batch decided, and moves the events that are parked behind them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from ingest.apply.loading.loaded import Loaded
from ingest.db import sql
from ingest.models import OperatorDecision
from ingest.ordering.decision import Decision
from ingest.ordering.facts import Blockage, Span
from ingest.ordering.sequence import waiting_detail
from ingest.store import moves
from ingest.values.lifecycle import GapState, Reason
from ingest.values.versions import encode

# A worker does not know which admin asked; the audit log does. No actor at all would mean the gap timeout.
_WITHDRAWER = "An admin"
_CLOSE = "UPDATE ingest_gap SET state = 'closed', closed_at = %(now)s WHERE id = ANY (%(ids)b::int8[])"
_OPENED = sql.Rows(
    "wanted",
    "stream text, aggregate_id text, state text, epoch int8, first text, last text, holder_id int8, clock timestamptz",
)
_KEPT = sql.Rows("kept", "id int8, state text, last text, holder_id int8, clock timestamptz")
_OPEN = f"""
    INSERT INTO ingest_gap AS gap
        (stream, aggregate_id, state, epoch, first, last, holder_id, opened_at, clock_started_at)
    SELECT stream, aggregate_id, state, epoch, first, last, holder_id, opened, greatest(opened, clock)
    FROM {_OPENED}, LATERAL (
        SELECT coalesce(min(received_at), %(now)s) AS opened FROM (
        SELECT received_at FROM ingest_event
        WHERE stream = wanted.stream AND aggregate_id = wanted.aggregate_id AND state IN ('retrying', 'parked', 'dead')
          AND reason IN ('', 'gap_timeout', 'unjudged') ORDER BY epoch, version OFFSET 0
        ) AS waiting
    ) AS oldest
"""
_UPDATE = f"""
    UPDATE ingest_gap AS gap
    SET state = kept.state, last = kept.last, holder_id = kept.holder_id,
        clock_started_at = greatest(gap.clock_started_at, kept.clock)
    FROM {_KEPT} WHERE gap.id = ANY (%(kept_id)b::int8[]) AND gap.id = kept.id
"""


def write(decided: Mapping[Loaded, list[Decision]], now: datetime) -> None:
    """Runs after the verdicts are written, so that it sees what still waits."""
    closed: list[int] = []
    opened: list[tuple[Any, ...]] = []
    kept: list[tuple[Any, ...]] = []
    entering: defaultdict[tuple[str, GapState], dict[str, moves.Parked]] = defaultdict(dict)
    for loaded, decision in _each(decided):
        id, before, after = decision.aggregate.id, decision.aggregate.blockage, decision.blockage
        if before == after and not decision.restarts_clock:
            continue
        stream, stored = loaded.policy.name, loaded.gaps
        if before and _identity(before) != _identity(after):
            closed.append(stored[id].pk)
        if after:
            epoch, first, last = after.missing or (None, None, None)
            clock = now if decision.restarts_clock else stored[id].clock_started_at if before else None
            if _identity(before) == _identity(after):
                kept.append((stored[id].pk, after.state, encode(last), after.holder_pk, clock))
            else:
                opened.append((stream, id, after.state, epoch, encode(first), encode(last), after.holder_pk, clock))
            if after.state != GapState.OPEN and (before is None or before.state != after.state):
                position = decision.current and decision.current.position
                entering[stream, after.state][id] = moves.Parked(position, waiting_detail(after))
    if closed:
        sql.run(_CLOSE, {"now": now, "ids": sql.Array("int8", closed)})
    if kept:
        sql.run_join(_UPDATE, _KEPT(kept))
    if opened:
        sql.run(_OPEN, {"now": now} | _OPENED(opened))
    for (stream, state), starts in entering.items():
        (moves.time_out_parked if state == GapState.TIMED_OUT else moves.park_again)(stream, starts, now)
    _give_up(decided, now)


def _give_up(decided: Mapping[Loaded, list[Decision]], now: datetime) -> None:
    made = {"kind": OperatorDecision.Kind.GIVE_UP, "at": now}
    if spans := [
        OperatorDecision(**made, **span._asdict(), stream=one.policy.name, aggregate_id=one.aggregate.id, actor=actor)
        for _, one in _each(decided)
        for actor, given_up in (("", one.skipped), (_WITHDRAWER, _withdrawn(one)))
        for span in given_up
    ]:
        OperatorDecision.objects.bulk_create(spans)


def _each(decided: Mapping[Loaded, list[Decision]]) -> Iterator[tuple[Loaded, Decision]]:
    return ((loaded, decision) for loaded, decisions in decided.items() for decision in decisions)


def _identity(blockage: Blockage | None) -> object:
    """A gap stays the same row for as long as the same version is the first one missing."""
    return blockage and (blockage.missing[:2] if blockage.missing else blockage.state)


def _withdrawn(decision: Decision) -> list[Span]:
    """A sequence must not wait for a withdrawn version, should a replay take its position back."""
    if decision.policy.ordering != "sequence":
        return []
    gone = (e for e in decision.aggregate.arrivals if e.reason == Reason.WITHDRAWN and isinstance(e.version, int))
    return [Span(event.epoch, *event.position[1:] * 2) for event in gone]
