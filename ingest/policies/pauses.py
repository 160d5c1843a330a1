"""Pausing a stream, which goes on storing its events."""

from django.db import transaction
from django.utils import timezone

from ingest import audit
from ingest.models import Stream
from ingest.store import wake
from ingest.values.errors import Conflict, NotFound


@transaction.atomic
def pause_stream(name: str, actor: str, note: str = "") -> None:
    """Go on storing its events, and apply none."""
    _set_paused(name, True)
    audit.record(actor, "pause", audit.check_note(note), stream=name)


@transaction.atomic
def resume_stream(name: str, actor: str, note: str = "") -> bool:
    """False if an unsettled policy change still keeps its events from being applied."""
    _set_paused(name, False)
    audit.record(actor, "resume", audit.check_note(note), stream=name)
    wake.on_commit()
    return not Stream.objects.get(name=name).unsettled


def _set_paused(name: str, paused: bool) -> None:
    if not Stream.objects.filter(name=name).exists():
        raise NotFound("There is no stream of that name.")
    if not Stream.objects.filter(name=name, paused_at__isnull=paused).update(
        paused_at=timezone.now() if paused else None
    ):
        raise Conflict("This stream is already paused." if paused else "This stream is not paused.")
