"""When a stream last took a file. Meanwhile its gaps do not time out: what one is missing may be further down."""

from collections.abc import Iterable
from datetime import datetime

from django.utils import timezone

from ingest.models import Pulse

_PREFIX = "import:"
_BATCH = "imported:"


def start_clocks_at(stream: str, at: datetime) -> None:
    """No gap of the stream times out until `gap_timeout` after this."""
    Pulse.objects.update_or_create(name=_PREFIX + stream, defaults={"at": at})


def note_batch(stream: str) -> None:
    Pulse.objects.update_or_create(name=_BATCH + stream, defaults={"at": timezone.now()})


def last_batch_at(stream: str) -> datetime | None:
    """No event of the stream that was received after this was imported."""
    return Pulse.objects.filter(name=_BATCH + stream).values_list("at", flat=True).first()


def clock_starts(streams: Iterable[str]) -> dict[str, datetime]:
    pulses = Pulse.objects.filter(name__in=[_PREFIX + stream for stream in streams])
    return {name.removeprefix(_PREFIX): at for name, at in pulses.values_list("name", "at")}
