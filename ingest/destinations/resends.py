"""Queues the current state again for a `state` destination."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import QuerySet

from ingest.destinations import outbox
from ingest.destinations.circuit_breaker import CircuitBreaker
from ingest.models import Projection, Stream
from ingest.ordering.facts import Snapshot
from ingest.store import revisions
from ingest.streams.config.destination import DestinationPolicy

_BATCH = 500


def resend(destination: DestinationPolicy, aggregate_ids: Iterable[str], now: datetime) -> int:
    if Stream.objects.filter(name=destination.stream, policy__mode="observe").exists():
        return 0
    rows = Projection.objects.live(destination.stream).filter(aggregate_id__in=aggregate_ids)
    revisions.lift_to_floor(destination.stream, rows)
    return outbox.add_states(destination, _heads(rows), now, resend=True)


def resend_next_batch(breaker: CircuitBreaker) -> None:
    """Part of resending everything. Short batches keep apply from waiting on the rows."""
    # Under another policy than the active one, it would pass over aggregates that the destination now wants.
    if breaker.row.resend_from is None or breaker.row.digest != breaker.policy.digest:
        return
    rows = Projection.objects.live(breaker.policy.stream).filter(aggregate_id__gte=breaker.row.resend_from)
    batch = rows.order_by("aggregate_id").values_list("aggregate_id", flat=True)[:_BATCH]
    ids = list(batch) if breaker.policy.send == "state" else []
    resend(breaker.policy, ids, breaker.now)
    breaker.row.resend_from = ids[-1] + "\x01" if len(ids) == _BATCH else None


def _heads(rows: QuerySet[Projection]) -> list[tuple[str, Snapshot]]:
    columns = rows.values_list("aggregate_id", "epoch", "version", "revision", "deleted", "event_id")
    return [
        (id, Snapshot(epoch, version, revision, b"", deleted, pk))
        for id, epoch, version, revision, deleted, pk in columns
    ]
