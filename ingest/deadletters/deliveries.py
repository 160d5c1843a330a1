"""What a redrive, a discard and a restore do to deliveries."""

from ingest.db import timers
from ingest.destinations import claims, outbox
from ingest.models import Delivery, Event
from ingest.values.delivery import DeliveryState, DeliveryTrigger


def redrive(deliveries: list[Delivery]) -> None:
    now = timers.now()
    fresh = {"trigger": DeliveryTrigger.REDRIVE, "reason": "", "error": "", "failures": 0}
    outbox.move(deliveries, DeliveryState.PENDING, now, **fresh, due_at=now, owed_at=now)


def discard(deliveries: list[Delivery]) -> None:
    now = timers.now()
    outbox.move(deliveries, DeliveryState.DISCARDED, now, given_up=True, processed_at=now)
    for name in {delivery.destination for delivery in deliveries}:
        claims.wake_next(name, {one.aggregate_id for one in deliveries if one.destination == name}, now)


def restore(deliveries: list[Delivery]) -> None:
    now = timers.now()
    outbox.move(deliveries, DeliveryState.DEAD, now, processed_at=now)
    for delivery in deliveries:
        if not delivery.sends_state and not _was_passed(delivery):
            Delivery.objects.filter(pk=delivery.pk).update(given_up=False)


def _was_passed(delivery: Delivery) -> bool:
    """Whether a later delivery of its aggregate has been tried."""
    events = Event.objects.filter(stream=delivery.stream, aggregate_id=delivery.aggregate_id)
    later = Delivery.objects.filter(
        event__in=events, sends_state=False, destination=delivery.destination, pk__gt=delivery.pk
    )
    return later.exclude(processed_at=None, token=None).exists()
