"""Decisions about events that are already applied or stale. A worker carries them out a moment later."""

from django.db import transaction
from django.db.models import Q

from ingest import audit
from ingest.deadletters import steps
from ingest.models import Event, OperatorDecision, Projection, RemovedEvent, Task
from ingest.ordering import partial
from ingest.store import locks, tasks
from ingest.streams import configuration
from ingest.values.errors import Conflict, NotFound
from ingest.values.lifecycle import State, Trigger


@transaction.atomic
def choose(pk: int, actor: str, note: str = "") -> None:
    """Make this event win the tie at its aggregate's current version."""
    event = _take("choose", pk, actor, audit.check_note(note), (State.APPLIED, State.STALE))
    live = Projection.objects.live(event.stream).filter(aggregate_id=event.aggregate_id).defer("state").first()
    if not configuration().streams[event.stream].has_ties or not event.fingerprint:
        raise Conflict("This event is part of no tie.")
    if live is None or (live.epoch, live.version) != (event.epoch, event.version):
        raise Conflict("A higher version has come, so this tie no longer decides the state.")
    if live.deleted and not event.deleted:
        raise Conflict("A delete always wins its tie. An admin can discard the delete instead.")
    steps.decide(OperatorDecision.Kind.CHOOSE, [event], actor)
    tasks.decide_again([event], Trigger.CHOICE)


@transaction.atomic
def withdraw(pk: int, actor: str, note: str) -> None:
    """Discard an applied event, and rebuild its aggregate without it. For admins."""
    event = _take("discard", pk, actor, audit.check_note(note, needed_to="discard this"), (State.APPLIED,))
    if Task.objects.filter(stream=event.stream, aggregate_id=event.aggregate_id, event=event).exists():
        raise Conflict("This event is already being decided again.")
    if _has_nothing_to_fall_back_to(event):
        raise Conflict(partial.NO_LONGER_KEPT)
    tasks.decide_again([event], Trigger.WITHDRAWAL)


def _has_nothing_to_fall_back_to(event: Event) -> bool:
    """The worker checks this too, and in full. Here the operator hears of the common case at once."""
    own = {"stream": event.stream, "aggregate_id": event.aggregate_id}
    gone = RemovedEvent.objects.filter(**own).order_by("epoch", "version").last()
    if gone is None or configuration().streams[event.stream].ordering != "latest":
        return False
    is_later = Q(epoch__gt=gone.epoch) | Q(epoch=gone.epoch, version__gt=gone.version)
    remaining = Event.objects.filter(is_later, **own, state__in=[State.APPLIED, State.STALE]).exclude(pk=event.pk)
    return Projection.objects.live(event.stream).filter(**own, event=event).exists() and not remaining.exists()


def _take(action: str, pk: int, actor: str, note: str, states: tuple[State, ...]) -> Event:
    if not (found := locks.lock_events(Event.objects.filter(pk=pk))):
        raise NotFound("There is no such event.")
    [event] = found
    if event.state not in states:
        raise Conflict(f"This event is {event.state}, not {' or '.join(states)}.")
    if event.stream not in configuration().streams:
        raise Conflict(f"The stream {event.stream} is no longer in the streams file. Put it back first.")
    audit.record_on(event, actor, action, note)
    return event
