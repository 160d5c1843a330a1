"""Accepting a reset that no dead letter shows: all that tells of it is a `stale_events` alert."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from ingest import audit
from ingest.deadletters import resets
from ingest.models import Alert, Event, Projection, StaleRun
from ingest.policies import stored_policies
from ingest.store import locks, tasks
from ingest.values.errors import Conflict, NotFound
from ingest.values.lifecycle import Reason, State


class Reset(NamedTuple):
    current: Projection
    boundary: datetime
    # What moves to the next epoch, and the event that then becomes the state.
    later: QuerySet[Event]
    highest: Event


def preview(alert: Alert) -> Reset:
    """The boundary is just before the first event of the run."""
    of_aggregate = {"stream": alert.stream, "aggregate_id": alert.aggregate_id}
    run = StaleRun.objects.filter(**of_aggregate).first()
    current = Projection.objects.live(alert.stream).filter(aggregate_id=alert.aggregate_id).first()
    if alert.closed_at or not run or not current or (run.epoch, run.version) != (current.epoch, current.version):
        raise Conflict("This alert has closed, or its aggregate has moved on.")
    boundary = run.started_at - timedelta(microseconds=1)
    later = resets.after(boundary, alert.stream, alert.aggregate_id, current.epoch)
    highest = later.filter(state=State.STALE).order_by("version").last()
    if highest is None or later.filter(state=State.APPLIED).exists():
        raise Conflict(
            "Time does not tell this aggregate's new events from its old ones. Have the producer raise its versions."
        )
    return Reset(current, boundary, later, highest)


@transaction.atomic
def accept(pk: int, actor: str, note: str = "") -> None:
    if (alert := Alert.objects.filter(pk=pk, kind=Alert.Kind.STALE_EVENTS).first()) is None:
        raise NotFound("There is no such stale_events alert.")
    name, now = stored_policies.active(alert.stream).name, timezone.now()
    if locks.keep_workers_out(name, [alert.aggregate_id]).unsettled:
        raise Conflict("Settle this stream's policy change first.")
    _, boundary, later, highest = preview(alert)
    of_aggregate = {"stream": name, "aggregate_id": alert.aggregate_id}
    audit.record(actor, "accept_reset", audit.check_note(note), **of_aggregate, detail=alert.kind)
    judged_by_epoch = Q(state=State.STALE) | Q(state=State.DEAD, reason=Reason.VERSION_CONFLICT)
    tasks.requeue(name, later.filter(judged_by_epoch), now)
    resets.begin_epoch(highest, boundary, actor, now)
    StaleRun.objects.filter(**of_aggregate).delete()
    Alert.objects.filter(pk=pk).update(closed_at=now)
