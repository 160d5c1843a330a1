"""Opens `workers_down` for a kind of process whose heartbeat has stopped, and closes it when that is back."""

import time
from datetime import datetime

from django.utils import timezone

from ingest.models import Alert
from ingest.store import heartbeats, wake
from ingest.streams import configuration

# A longer pause between checks means that the database, or this process, was away.
_LONGEST_PAUSE_SECONDS = 30


def needed() -> list[str]:
    """Without Redis a clock alone is a whole service, so no worker is missed."""
    queues = [work for work in wake.JOBS if wake.queue(work) is not None]
    consumers = [policy.consumer_name for policy in configuration().streams.values() if policy.consumer_name]
    return [heartbeats.CLOCK, *queues, *consumers]


class Monitor:
    """Counts only time that it has watched itself, since after a restart or an outage every heartbeat is old."""

    def __init__(self) -> None:
        # For each name, its latest heartbeat and when that was first seen.
        self._seen: dict[str, tuple[datetime | None, datetime]] = {}
        self._gone: set[str] = set()
        self._checked_at = time.monotonic()

    def check_all(self) -> None:
        names = needed()
        self._gone &= set(names)
        for name in names:
            self.check(name)
        for alert in Alert.objects.filter(kind=Alert.Kind.WORKERS_DOWN, closed_at=None):
            seen_at = alert.process in names and _last_seen(alert.process)
            if alert.process not in names or (seen_at and seen_at >= alert.opened_at):
                Alert.objects.filter(pk=alert.pk, closed_at=None).update(closed_at=timezone.now())

    def check(self, name: str) -> bool:
        """True if the process is gone, and its alert is then open."""
        seen_at, now = _last_seen(name), timezone.now()
        if time.monotonic() - self._checked_at > _LONGEST_PAUSE_SECONDS:
            self._seen = {gone: self._seen[gone] for gone in self._gone}
        self._checked_at = time.monotonic()
        if name not in self._seen or self._seen[name][0] != seen_at or self._seen[name][1] > now:
            self._seen[name] = seen_at, now
        if now - self._seen[name][1] < heartbeats.GONE_AFTER:
            self._gone.discard(name)
            return False
        self._gone.add(name)
        alert = Alert(kind=Alert.Kind.WORKERS_DOWN, process=name, opened_at=now)
        Alert.objects.bulk_create([alert], ignore_conflicts=True)
        return True


def _last_seen(name: str) -> datetime | None:
    """A worker writes no heartbeat during a long step, so it counts as seen while it is connected."""
    return timezone.now() if name in wake.JOBS and heartbeats.running(name) else heartbeats.last_seen(name)
