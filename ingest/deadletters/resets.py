"""Accepting a version reset: the producer really did start counting again."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, Max, Q, QuerySet
from django.utils import timezone

from ingest.deadletters import reasons
from ingest.models import Baseline, Event, OperatorDecision, Projection, RemovedEvent
from ingest.store import revisions, tasks
from ingest.streams import configuration
from ingest.values.errors import BadRequest, Conflict
from ingest.values.lifecycle import UNJUDGED, State, Trigger


def default_boundary(letter: Event) -> datetime:
    """The old epoch's last event, plus the stream's `clock_skew`."""
    old, new = _sides(letter)
    of_old_epoch = _history(letter).filter(version__gte=old[1], occurred_at__lt=new[0])
    last = of_old_epoch.aggregate(last=Max("occurred_at"))["last"] or old[0]
    skew = configuration().streams[letter.stream].clock_skew or timedelta()
    return min(last + skew, new[0] - timedelta(microseconds=1))


def accept(letter: Event, actor: str, boundary: datetime | None = None) -> None:
    """Move what occurred after the boundary into the next epoch. Workers are kept out, and the letter is locked."""
    (old_time, _), (new_time, _) = _sides(letter)
    boundary, now = boundary or default_boundary(letter), timezone.now()
    if not old_time <= boundary < new_time:
        raise BadRequest(f"The boundary must lie between {old_time.isoformat()} and {new_time.isoformat()}.")
    later = after(boundary, letter.stream, letter.aggregate_id, letter.epoch)
    live = Projection.objects.live(letter.stream).filter(aggregate_id=letter.aggregate_id)
    current_moves = live.filter(epoch=letter.epoch, occurred_at__gt=boundary).exists()
    if not current_moves and later.filter(state=State.APPLIED).exists():
        raise Conflict("Events after this boundary were applied before the current one. Choose a later boundary.")

    # These may belong before an event of the new epoch that is already applied, and a redrive can put them there.
    misplaced = Q(state=State.DEAD, reason__in=reasons.DEPENDS_ON_EPOCH)
    misplaced |= Q(state=State.STALE) | Q(state=State.PARKED, reason=UNJUDGED)
    tasks.requeue(letter.stream, later.filter(misplaced), now, trigger=Trigger.REDRIVE)
    unsettled = Q(state=State.DEAD, reason__in=reasons.IS_RESET) | Q(pk=letter.pk, state=State.DEAD) | tasks.WAITING
    tasks.requeue(letter.stream, _history(letter).filter(unsettled), now)
    begin_epoch(letter, boundary, actor, now)
    own = {"stream": letter.stream, "aggregate_id": letter.aggregate_id, "epoch": letter.epoch}
    for table in (Baseline, RemovedEvent):
        table.objects.filter(**own, occurred_at__gt=boundary).update(epoch=F("epoch") + 1)
    if current_moves:
        live.update(epoch=F("epoch") + 1, revision=revisions.raised(letter.stream), updated_at=now)


def after(boundary: datetime, stream: str, aggregate_id: str, epoch: int) -> QuerySet[Event]:
    """The events that a reset at this boundary moves into the next epoch."""
    is_later = Q(occurred_at__gt=boundary) | Q(occurred_at=None, received_at__gt=boundary)
    return _of_epoch(stream, aggregate_id, epoch).filter(is_later)


def begin_epoch(event: Event, boundary: datetime, actor: str, now: datetime) -> None:
    """Record the reset of this event's epoch, and move the later events and the decisions about them."""
    own = {"stream": event.stream, "aggregate_id": event.aggregate_id, "epoch": event.epoch}
    later = after(boundary, event.stream, event.aggregate_id, event.epoch)
    OperatorDecision.objects.filter(**own, event__in=later).update(epoch=F("epoch") + 1)
    OperatorDecision.objects.create(
        **own, kind=OperatorDecision.Kind.RESET, boundary=boundary, event=event, actor=actor, at=now
    )
    later.update(epoch=F("epoch") + 1)
    tasks.look_again(event.stream, [event.aggregate_id])


def _of_epoch(stream: str, aggregate_id: str, epoch: int) -> QuerySet[Event]:
    events = Event.objects.filter(stream=stream, aggregate_id=aggregate_id, epoch=epoch)
    return events.filter(version__isnull=False, fingerprint__isnull=False)


def _history(letter: Event) -> QuerySet[Event]:
    return _of_epoch(letter.stream, letter.aggregate_id, letter.epoch)


def may_be_reset(letter: Event) -> bool:
    """A `version_conflict` can be one too, when the new counter's later events happened to fit the old one."""
    if letter.reason not in reasons.MAY_BE_RESET:
        return False
    if letter.reason in reasons.IS_RESET:
        return True
    return letter.stream in configuration().streams and contradicted(letter) is not None


def contradicted(letter: Event) -> Event | Projection | RemovedEvent | None:
    """What is later than the letter by its version and earlier by its time, or the other way round."""
    skew = configuration().streams[letter.stream].clock_skew
    own = {"stream": letter.stream, "aggregate_id": letter.aggregate_id, "epoch": letter.epoch}
    same_version, removed = _history(letter).filter(version=letter.version), RemovedEvent.objects.filter(**own)
    others: list[QuerySet[Any]] = [same_version.filter(state=State.APPLIED)]
    if letter.reason in reasons.IS_RESET:
        live = Projection.objects.live(letter.stream).filter(**own).defer("state")
        others, skew = [live, same_version.filter(fingerprint=letter.fingerprint).exclude(pk=letter.pk)], timedelta()
    if letter.occurred_at is None or skew is None:
        return None
    for rows in [*others, removed.filter(version=letter.version)]:
        other: Event | Projection | RemovedEvent | None = rows.exclude(occurred_at=None).first()
        if other:
            old, new = _in_time_order(letter, other)
            if new[0] - old[0] > skew and old[1] >= new[1]:
                return other
    return None


def _sides(letter: Event) -> list[tuple[datetime, Any]]:
    """(occurred, version) of the old epoch's event and of the new one's. One of them is the letter."""
    if other := contradicted(letter):
        return _in_time_order(letter, other)
    raise Conflict("This event no longer contradicts its aggregate. Redrive it instead.")


def _in_time_order(*sides: Event | Projection | RemovedEvent) -> list[tuple[datetime, Any]]:
    return sorted((side.occurred_at, side.version) for side in sides if side.occurred_at)
