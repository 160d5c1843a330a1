"""Folds events that were decided before into a state, from the start. Replays, `keep_for` and upgrades all do so."""

import sys
from collections.abc import Collection

from django.utils import timezone

from ingest import ordering
from ingest.apply import queries
from ingest.db import sql
from ingest.models import OperatorDecision
from ingest.ordering.decision import Decision
from ingest.ordering.facts import Aggregate, Projector, Snapshot
from ingest.streams import Policy
from ingest.values.lifecycle import State, Trigger
from ingest.values.versions import decode

_BASELINES = f"""
    SELECT aggregate_id, epoch, version, {queries.STATE_THAT_FITS}, deleted, occurred_at, pruned FROM ingest_baseline
    WHERE stream = %(stream)s AND aggregate_id = ANY (%(ids)b::text[])
"""


def at_baselines(stream: str, ids: Collection[str], room: int = sys.maxsize) -> dict[str, Aggregate]:
    """Each aggregate as it is before its first stored event. Those whose states exceed `room` bytes are left out."""
    aggregates = {id: Aggregate(id) for id in ids}
    params = {"stream": stream, "ids": sql.Array("text", list(ids)), "room": room}
    for id, epoch, version, state, deleted, occurred_at, pruned in sql.run(_BASELINES, params):
        if state is None:
            del aggregates[id]
            continue
        one = aggregates[id]
        one.current = Snapshot(epoch, decode(version), 0, state.encode(), deleted, None, occurred_at=occurred_at)
        one.has_baseline, one.is_pruned, one.starts_deleted = True, pruned, deleted
        one.floor = one.current.position if version else None
    return aggregates


def load_choices(stream: str, aggregates: dict[str, Aggregate]) -> None:
    """Note the events that operators chose for their versions."""
    choices = OperatorDecision.objects.filter(
        stream=stream, aggregate_id__in=aggregates, kind=OperatorDecision.Kind.CHOOSE
    )
    for number, id, event_pk in choices.order_by("pk").values_list("pk", "aggregate_id", "event_id"):
        aggregates[id].chosen[event_pk] = number


def fold(policy: Policy, aggregates: dict[str, Aggregate], projector: Projector) -> list[Decision]:
    """Decide each aggregate's `arrivals` as if they had just come. Nothing is written."""
    load_choices(policy.name, aggregates)
    now = timezone.now()
    for aggregate in aggregates.values():
        aggregate.is_settled = True
        for event in aggregate.arrivals:
            event.state, event.reason, event.failures, event.trigger = State.PENDING, "", 0, Trigger.FIRST
    return [ordering.decide(policy, aggregate, projector, now) for aggregate in aggregates.values()]
