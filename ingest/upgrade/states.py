"""Rebuilds the live state of the aggregates whose events are now read differently."""

import time
from dataclasses import replace
from itertools import islice, takewhile

from django.utils import timezone

from ingest.apply import failed_corrections, folds, writer
from ingest.apply.claims import Batch
from ingest.apply.loading import loader
from ingest.apply.payloads import Payloads
from ingest.apply.stream_projector import StreamProjector
from ingest.db import keepalive
from ingest.db.time_limit import TimeLimit
from ingest.destinations import outbox
from ingest.erasure import traces
from ingest.erasure.scrub import scrub
from ingest.models import Baseline, Erasure, Event, OperatorDecision, RemovedEvent
from ingest.models.upgrades import Rebuild
from ingest.ordering import partial, ties
from ingest.ordering.decision import Decision
from ingest.ordering.facts import NO_STATE, Aggregate, Failure, Snapshot, Verdict
from ingest.store import erased, locks, moves
from ingest.streams import Policy
from ingest.values import exact_json
from ingest.values.lifecycle import Outcome, State, Trigger

_STEP, _PAGE = 100, 500
# The stream's workers wait for about this long.
_STEP_SECONDS = 0.25
_VOID = Snapshot(0, None, 0, NO_STATE, True, None, void=True)
_NOW_THE_BEST = "After an upgrade its preset reads events differently, and this is now the aggregate's state."


def rebuild_some(policy: Policy) -> bool:
    """One step, inside a transaction. False if nothing was left to do."""
    pending = Rebuild.objects.filter(stream=policy.name)
    if not (ids := list(pending.order_by("aggregate_id").values_list("aggregate_id", flat=True).distinct()[:_STEP])):
        return False
    traces.lock_filters(policy.name)  # `scrub` needs them, and they come first
    locks.keep_replays_still(policy.name)
    stream = locks.keep_workers_out(policy.name, ids)
    batch = Batch(policy, stream.generation, revision_floor=stream.revision_floor)
    keepalive.allow(policy.projector_timeout)
    gone, deadline = erased.among(policy.name, ids), time.monotonic() + _STEP_SECONDS
    for id in ids:
        moved_to = set(pending.filter(aggregate_id=id).values_list("moved_to", flat=True))
        pending.filter(aggregate_id=id).delete()
        others = moved_to - {"", id}
        if id in gone:
            _follow_erasure(policy.name, others)
        else:
            _follow_with_removals(policy.name, id, others)
            if len(others) == 1:
                _follow_with_baseline(policy.name, id, *others)
            _rebuild(batch, id, only_a_tie=moved_to == {""})
        if time.monotonic() > deadline:
            break
    return True


def _follow_erasure(stream: str, new_ids: set[str]) -> None:
    """It was erased under its old id when some of its events had already moved."""
    if new_ids:
        scrub(stream, new_ids)
        markers = [Erasure(stream=stream, aggregate_id=id, at=timezone.now()) for id in new_ids]
        Erasure.objects.bulk_create(markers, ignore_conflicts=True)


def _follow_with_removals(stream: str, old: str, new_ids: set[str]) -> None:
    """What `keep_for` has removed under the old id may have belonged to any of the new ones."""
    if new_ids and (marks := list(RemovedEvent.objects.filter(stream=stream, aggregate_id=old).values())):
        kept = new_ids - erased.among(stream, new_ids)
        copies = [RemovedEvent(**mark | {"aggregate_id": id}) for id in kept for mark in marks]
        RemovedEvent.objects.bulk_create(copies, ignore_conflicts=True)


def _follow_with_baseline(stream: str, old: str, new: str) -> None:
    """If all of an aggregate's events went to one other, so do its baseline and the decisions about its versions."""
    if Event.objects.filter(stream=stream, aggregate_id=old).exists() or erased.among(stream, [new]):
        return
    OperatorDecision.objects.filter(stream=stream, aggregate_id=old).update(aggregate_id=new)
    baselines = Baseline.objects.filter(stream=stream)
    if not baselines.filter(aggregate_id=new).exists() and baselines.filter(aggregate_id=old).update(aggregate_id=new):
        Rebuild.objects.get_or_create(stream=stream, aggregate_id=new, moved_to=new)


def _rebuild(batch: Batch, id: str, only_a_tie: bool) -> None:
    policy, now, live = batch.policy, timezone.now(), Aggregate(id, revision_floor=batch.revision_floor)
    loader.load_projections(policy, batch.generation, {id: live})
    payloads = Payloads(policy)
    with TimeLimit(policy.projector_timeout.total_seconds()) as limit:
        projector = StreamProjector(policy, payloads, limit)
        try:
            new = _fold(policy, id, projector, payloads)
        except Failure as failure:
            error = f"After an upgrade its preset reads events differently, and one fails: {failure.message}"
            failed_corrections.tell(policy.name, [(id, None)], now, error)
            return
    old, decision = live.current or _VOID, Decision(policy, live, projector, now)
    if policy.ordering == "sequence" and None not in (old.version, new.version) and old.position > new.position:
        # A version that was given up is in no history, and has been passed all the same.
        new = new._replace(epoch=old.epoch, version=old.version)
    has_changed = _content(old) != _content(new) and not (only_a_tie and old.event_pk == new.event_pk)
    if has_changed or (old.position, old.event_pk) != (new.position, new.event_pk):
        decision.current, decision.may_lower = new._replace(revision=max(old.revision, batch.revision_floor) + 1), True
    elif live.current:
        decision.current = live.current._replace(tied=new.tied)
    writer.write_projections([(batch, [decision])], now)
    if Event.objects.filter(pk=new.event_pk or 0, state=State.STALE).exists():
        promoted = (State.STALE, State.APPLIED, "", Outcome.APPLIED, Trigger.RELEASE, _NOW_THE_BEST)
        moves.record(policy.name, [Verdict(new.event_pk or 0, *promoted)], now, policy.retry)
    for destination in policy.sends_to:
        if has_changed and decision.current and destination.send == "state":
            outbox.add_states(destination, [(id, decision.current)], now)


def _content(snapshot: Snapshot) -> tuple[bytes, bool, bool]:
    return exact_json.canonical(exact_json.decoder.decode(snapshot.state.decode())), snapshot.deleted, snapshot.void


def _fold(policy: Policy, id: str, projector: StreamProjector, payloads: Payloads) -> Snapshot:
    """What a replay would make of this aggregate. Raises `Failure`."""
    aggregates = folds.at_baselines(policy.name, [id])
    start = aggregates[id]
    if policy.ordering == "latest":
        folds.load_choices(policy.name, aggregates)
        return _newest(Decision(policy, start, projector, timezone.now()))
    history = iter(projector.history(id))
    while events := list(islice(history, _PAGE)):
        payloads.prefetch(events)
        [decision] = folds.fold(policy, {id: replace(start, arrivals=events)}, projector)
        for verdict in decision.verdicts:
            if verdict.outcome in (Outcome.HANDLER_ERROR, Outcome.VALIDATION_FAILED):
                raise Failure(verdict.detail)
        start.current = decision.current
    return start.current or _VOID


def _newest(decision: Decision) -> Snapshot:
    """Under `latest` there is no need to fold the events that the newest ones hide."""
    layers = partial.layers(decision)
    if head := next(layers, None):
        tied = [head, *takewhile(lambda event: event.position == head.position, layers)]
        decision.advance(head, partial.project(decision, head))
        decision.current = decision.current and decision.current._replace(
            tied=len(tied) > 1 and ties.rule(decision, tied).is_blind
        )
    return decision.current or _VOID
