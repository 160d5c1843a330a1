"""Commits batches: event states, attempts, projections, gaps, deliveries and tasks together, or none of them."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from ingest.apply import failed_corrections, gaps, leases
from ingest.apply.claims import MAX_EVENTS, Batch
from ingest.apply.loading.loaded import Loaded
from ingest.db import sql
from ingest.destinations import outbox
from ingest.models import Event
from ingest.ordering.decision import Decision
from ingest.ordering.facts import Snapshot
from ingest.store import heads, moves, tasks
from ingest.streams import Policy
from ingest.values.lifecycle import UNJUDGED, State, Trigger
from ingest.values.versions import encode

# With another stream's leases in hand, a write must not wait long for a row that someone has locked.
_IMPATIENT = "SET LOCAL lock_timeout = '200ms'"
_SNAPSHOTS = sql.Rows(
    "snapshot",
    "stream text, generation int8, aggregate_id text, epoch int8, version text, revision int8, state json,"
    "deleted bool, event_id int8, void bool, tied bool, occurred_at timestamptz",
)
_MAY_LOWER = sql.Rows("may_lower", "stream text, aggregate_id text")
_PROJECT = f"""
    WITH written AS (
        INSERT INTO ingest_projection AS old (updated_at, {_SNAPSHOTS.columns}) SELECT %(now)s, * FROM {_SNAPSHOTS}
        ON CONFLICT (stream, generation, aggregate_id) DO UPDATE
        SET epoch = excluded.epoch, version = excluded.version, revision = excluded.revision, state = excluded.state,
            deleted = excluded.deleted, event_id = excluded.event_id, void = excluded.void, tied = excluded.tied,
            occurred_at = excluded.occurred_at, updated_at = excluded.updated_at
        -- The guard: whatever the code above it believes, this cannot lower a revision, nor a version unless asked to.
        WHERE old.revision < excluded.revision AND (
            old.version IS NULL OR (old.epoch, old.version) <= (excluded.epoch, excluded.version)
            OR (old.stream, old.aggregate_id) IN (SELECT * FROM {_MAY_LOWER})
        )
        RETURNING 1
    )
    SELECT count(*) FROM written
"""
_TIES = sql.Rows("tie", "aggregate_id text, tied bool")
_MARK_TIES = f"""
    UPDATE ingest_projection AS p SET tied = tie.tied FROM {_TIES}
    WHERE stream = %(stream)s AND generation = %(generation)s AND p.aggregate_id = tie.aggregate_id
      AND p.aggregate_id = ANY (%(tie_aggregate_id)b::text[])
"""
_FOLLOW_UPS = sql.Rows("follow_up", "stream text, aggregate_id text, event_id int8, size int4, batch_limit int4")
_FINISH = f"""
    WITH done AS (DELETE FROM ingest_task WHERE id = ANY (%(done)b::int8[]))
    INSERT INTO ingest_task (trigger, {_FOLLOW_UPS.columns}) SELECT '{Trigger.RELEASE}', * FROM {_FOLLOW_UPS}
"""


class GuardRefused(Exception):
    pass


def write(decided: Mapping[Loaded, list[Decision]], now: datetime) -> None:
    """A batch that has lost its lease is left out. `Overtaken` then comes after the others are committed."""
    verdicts = {loaded: [v for decision in own for v in decision.verdicts] for loaded, own in decided.items()}
    with sql.brief(sum(len(loaded.batch.tasks) + len(own) for loaded, own in verdicts.items())):
        if len(decided) > 1:
            sql.run(_IMPATIENT)
        has_heads = leases.end_unlocked([loaded.batch.lease_pk for loaded in decided])
        held = {loaded: own for loaded, own in decided.items() if loaded.batch.lease_pk in has_heads}
        if epochs := [Event(pk=pk, epoch=epoch) for loaded in held for pk, epoch in loaded.new_epochs.items()]:
            Event.objects.bulk_update(epochs, ["epoch"])
        moves.record_all((moves.Verdicts(one.policy.name, verdicts[one], one.policy.retry) for one in held), now)
        write_projections([(loaded.batch, own) for loaded, own in held.items()], now)
        gaps.write(held, now)
        for loaded, own in held.items():
            _follow_up(loaded.policy, own, has_heads[loaded.batch.lease_pk], now)
        _finish_tasks(held)
    if len(held) < len(decided):
        raise moves.Overtaken


def _follow_up(policy: Policy, decisions: list[Decision], has_heads: bool, now: datetime) -> None:
    """What only some streams need, in statements of their own."""
    if has_heads:
        heads.follow(policy, [decision.aggregate.id for decision in decisions], now)
    if freed := [
        decision.aggregate.id for decision in decisions if decision.aggregate.has_unjudged and not decision.reset_pk
    ]:
        tasks.requeue(
            policy.name, Event.objects.filter(aggregate_id__in=freed, state=State.PARKED, reason=UNJUDGED), now
        )
    failed_corrections.tell(policy.name, [(t.aggregate.id, pk) for t in decisions for pk in t.failed_corrections], now)
    _fill_outbox(policy, decisions, now)


def write_projections(decided: Iterable[tuple[Batch, list[Decision]]], now: datetime) -> None:
    rows, may_lower = [], []
    for batch, decisions in decided:
        stream, generation = batch.policy.name, batch.generation
        rows += [(stream, generation, id, new.epoch, encode(new.version), *new[2:]) for id, new in _changed(decisions)]
        may_lower += [(stream, decision.aggregate.id) for decision in decisions if decision.may_lower]
        # An event that loses a tie changes no state, but may make the tie blind.
        if ties := [
            (t.aggregate.id, t.current.tied)
            for t in decisions
            if t.current and t.current is not t.aggregate.current and not t.changed
        ]:
            sql.run_join(_MARK_TIES, {"stream": stream, "generation": generation} | _TIES(ties))
    if rows and sql.run(_PROJECT, {"now": now} | _MAY_LOWER(may_lower) | _SNAPSHOTS(rows))[0][0] != len(rows):
        raise GuardRefused("The stored projection is newer than the one that this batch would write.")


def _changed(decisions: list[Decision]) -> list[tuple[str, Snapshot]]:
    return [
        (decision.aggregate.id, decision.current) for decision in decisions if decision.current and decision.changed
    ]


def _fill_outbox(policy: Policy, decisions: list[Decision], now: datetime) -> None:
    for destination in policy.sends_to:
        if destination.send == "state":
            outbox.add_states(destination, _changed(decisions), now)
        else:
            outbox.add_events(destination, [finished for decision in decisions for finished in decision.finished], now)


def _finish_tasks(decided: Mapping[Loaded, list[Decision]]) -> None:
    done, follow_ups = [], []
    for loaded, decisions in decided.items():
        batch, postponed = loaded.batch, {event.pk for decision in decisions for event in decision.postponed}
        done += [task.id for task in batch.tasks if task.event_pk not in postponed]
        # After a crash, batches grow back step by step. At full size, many parked events could crash them again.
        limit = 2 * batch.limit if 2 * batch.limit < MAX_EVENTS else None
        follow_ups += [
            (batch.policy.name, one.aggregate.id, *((e.pk, e.size) if (e := one.resume_with) else (None, 0)), limit)
            for one in decisions
            if one.unfinished
        ]
    sql.run(_FINISH, {"done": sql.Array("int8", done)} | _FOLLOW_UPS(follow_ups))
