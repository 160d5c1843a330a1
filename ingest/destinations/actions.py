"""Pause, resume, retry now, resend and test."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from ingest import audit
from ingest.db import timers
from ingest.destinations import messages, resends
from ingest.destinations.transports.base import Transports
from ingest.models import Delivery, DeliveryAttempt, DeliveryPace, Destination
from ingest.store import wake
from ingest.streams import configuration
from ingest.streams.config.destination import DestinationPolicy
from ingest.streams.conversions import MAX_ID_BYTES
from ingest.values.errors import BadRequest, Conflict, NotFound

# A test holds a thread of the web server while it waits.
_LONGEST_TEST = timedelta(seconds=5)


@transaction.atomic
def pause(name: str, actor: str, note: str = "") -> None:
    """Start no more requests, and no probes, until an operator resumes it."""
    row = _act("pause", name, actor, note)
    if row.paused == Destination.Pause.OPERATOR:
        raise Conflict("This destination is already paused.")
    row.paused, row.paused_at, row.probe_at = Destination.Pause.OPERATOR, row.paused_at or timers.now(), None
    row.save()


@transaction.atomic
def resume(name: str, actor: str, note: str = "") -> None:
    row = _act("resume", name, actor, note)
    if not row.paused:
        raise Conflict("This destination is not paused.")
    row.paused, row.paused_at, row.probe_at, row.failures_in_a_row = "", None, None, 0
    row.save()


@transaction.atomic
def retry_now(name: str, actor: str, note: str = "") -> int:
    """Stop waiting out back-offs, Retry-After and the next probe. Returns how many deliveries were waiting."""
    row, now = _act("retry_now", name, actor, note), timers.now()
    if row.paused == Destination.Pause.OPERATOR:
        raise Conflict("This destination is paused. Resume it first.")
    row.quiet_since, row.quiet_until, row.probe_at = None, None, now if row.paused else None
    if rate := _policy(name).rate:
        latest = now + timedelta(seconds=1 / rate)
        DeliveryPace.objects.filter(destination=name, next_slot__gt=latest).update(next_slot=latest)
    row.save()
    waiting = Delivery.objects.filter(destination=name, token=None, due_at__gt=now)
    # A row that apply has locked is being made due anyway.
    return Delivery.objects.filter(pk__in=waiting.select_for_update(skip_locked=True).values("pk")).update(due_at=now)


@transaction.atomic
def resend_state(name: str, actor: str, note: str = "", aggregate_id: str | None = None) -> None:
    """Send the current state again under fresh keys: one aggregate's, or with None everyone's."""
    if aggregate_id and len(aggregate_id) > MAX_ID_BYTES:
        raise NotFound("No aggregate has so long an id.")
    row = _act("resend", name, actor, note, aggregate_id or "")
    if (destination := _policy(name)).send != "state":
        raise BadRequest('Only a destination with send = "state" can be sent the current state again.')
    if configuration().streams[destination.stream].mode == "observe":
        raise BadRequest("A stream in observe mode sends nothing.")
    if aggregate_id is None:
        row.resend_from = ""
        row.save()
    elif not resends.resend(destination, [aggregate_id], timezone.now()):
        raise NotFound("This destination is sent no state for that aggregate.")


def send_test(name: str, actor: str, note: str = "") -> DeliveryAttempt:
    """Send one made-up message now, even while paused. It changes nothing and is never retried."""
    if (destination := _policy(name)).why_untestable:
        raise BadRequest(destination.why_untestable)
    with transaction.atomic():
        _act("test", name, actor, note)
    message = messages.sample(destination.stream, f"msg_test_{secrets.token_hex(12)}")
    with Transports() as transports:
        impatient = destination.model_copy(update={"timeout": min(destination.timeout, _LONGEST_TEST)})
        result = transports.send(impatient, message).result()
    facts = {key: getattr(result, key) for key in ("outcome", "duration_ms", "status", "detail", "response")}
    return DeliveryAttempt.objects.create(
        stream=destination.stream, destination=name, revision=0, trigger=message.trigger, at=timezone.now(), **facts
    )


def _policy(name: str) -> DestinationPolicy:
    if (destination := configuration().destinations.get(name)) is None:
        raise NotFound("There is no destination of that name in the streams file.")
    return destination


def _act(action: str, name: str, actor: str, note: str, aggregate_id: str = "") -> Destination:
    row = Destination.objects.select_for_update().get(name=_policy(name).name)
    audit.record(actor, action, audit.check_note(note), stream=row.stream, destination=name, aggregate_id=aggregate_id)
    wake.on_commit(wake.DELIVER, row.stream)
    return row
