"""Opens `workers_down` for a kind of process whose pulse has stopped."""

from datetime import datetime

from django.utils import timezone

from ingest.db import sql
from ingest.models import Alert, Pulse
from ingest.reports import health
from ingest.store import wake
from ingest.streams import configuration
from ingest.values.heartbeats import CLOCK, GONE_AFTER, KAFKA

_CLOSE = f"""
    UPDATE ingest_alert SET closed_at = %(now)s
    WHERE kind = '{Alert.Kind.WORKERS_DOWN}' AND process = %(process)s AND closed_at IS NULL
"""
# One statement that does not wait for the disk: an idle service does little else.
_BEAT = f"""
    WITH closed AS ({_CLOSE})
    INSERT INTO ingest_heartbeat (name, at) SELECT %(process)s, %(now)s FROM set_config('synchronous_commit', 'off', true)
    ON CONFLICT (name, backend_pid) DO UPDATE SET at = excluded.at
"""


def beat(process: str) -> None:
    sql.run(_BEAT, {"process": process, "now": timezone.now()})


def beat_for_workers() -> list[str]:
    """An idle worker runs no code, so whoever sees one listening speaks for it. Gives the queues that need one."""
    needed = [work for work in wake.JOBS if wake.queue(work) is not None]
    for work in wake.JOBS:
        if work not in needed:
            _close(work)
        elif health.listening_workers(work):
            beat(work)
    return needed


def consumers() -> list[str]:
    """Gives the Kafka consumers that are needed, and closes the alerts of those that are back or no longer needed."""
    needed = [KAFKA + name for name, policy in configuration().streams.items() if policy.kafka]
    for alert in Alert.objects.filter(kind=Alert.Kind.WORKERS_DOWN, process__startswith=KAFKA, closed_at=None):
        if alert.process not in needed or Pulse.objects.filter(name=alert.process, at__gte=alert.opened_at).exists():
            _close(alert.process)
    return needed


def clock_beat() -> None:
    beat(CLOCK)


class RollCall:
    """Counts only time that it has watched itself, since after a restart or an outage every pulse is old."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[datetime | None, datetime]] = {}

    def is_gone(self, process: str) -> bool:
        now, pulse = timezone.now(), Pulse.objects.filter(name=process).values_list("at", flat=True).first()
        if process not in self._seen or self._seen[process][0] != pulse or self._seen[process][1] > now:
            self._seen[process] = pulse, now
        if gone := now - self._seen[process][1] >= GONE_AFTER:
            alert = Alert(kind=Alert.Kind.WORKERS_DOWN, process=process, opened_at=now)
            Alert.objects.bulk_create([alert], ignore_conflicts=True)
        return gone


def _close(process: str) -> None:
    sql.run(_CLOSE, {"process": process, "now": timezone.now()})
