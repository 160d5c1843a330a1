"""Pages when PostgreSQL has been away, full or read-only for a minute, and when that is over. Only the clock does.

Nothing here needs a write to the database. An empty marker file says that an outage has been announced, so that the
clocks of one machine announce it once, and a clock that was restarted meanwhile still announces its end.
"""

import hashlib
import logging
import tempfile
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone

from ingest.alerts import channels, messages, threads
from ingest.alerts.notifications import STAYS_CLEAR_FOR
from ingest.db import disk
from ingest.models import Alert
from ingest.store.heartbeats import GONE_AFTER
from ingest.streams import configuration

logger = logging.getLogger(__name__)

_PROBE_SECONDS, _TELL_SECONDS = 10, 2
_RETRY_AFTER = timedelta(seconds=30)
AWAY = "it cannot be reached"
# A full disk can make the server refuse new connections, and such an error has no SQLSTATE.
_NO_ROOM_TO_CONNECT = ("could not write init file", "No space left on device")


def start() -> None:
    """Two threads, since a probe of a frozen server may never return."""
    watch = OutageWatch()
    # Only a new connection finds a new primary, or a server that takes no more of them.
    threads.repeat(watch.probe, _PROBE_SECONDS)
    threads.repeat(watch.tell, _TELL_SECONDS)


class OutageWatch:
    def __init__(self) -> None:
        self._marker = _Marker()
        self._problem = AWAY
        # A probe counts as failing until it has passed.
        self._failing_since: datetime | None = None
        self._clear_since: datetime | None = None
        self._opened_at = self._marker.made_at()
        self._unsent: defaultdict[str, list[messages.Change]] = defaultdict(list)
        self._retry_at: dict[str, datetime] = {}

    def probe(self) -> None:
        self._failing_since = self._failing_since or timezone.now()
        try:
            problem = disk.write_problem()
        except Error as error:
            problem = disk.FULL if any(sign in str(error) for sign in _NO_ROOM_TO_CONNECT) else AWAY
        if problem:
            self._problem, self._clear_since = problem, None
        else:
            self._problem, self._clear_since, self._failing_since = AWAY, self._clear_since or timezone.now(), None

    def tell(self) -> None:
        now, failing_since, clear_since = timezone.now(), self._failing_since, self._clear_since
        if not self._opened_at and failing_since and now - failing_since >= GONE_AFTER:
            self._opened_at, self._clear_since = failing_since, None
            logger.error("PostgreSQL cannot store events: %s.", self._problem)
            if self._marker.make():
                self._queue("opened", failing_since, f": {self._problem}")
        elif self._opened_at and not failing_since and clear_since and now - clear_since >= STAYS_CLEAR_FOR:
            opened_at, self._opened_at = self._opened_at, None
            if self._marker.remove():
                self._queue("closed", clear_since)
                self._send(now)
                with suppress(Error):  # it is only for the Alerts screen's history
                    Alert.objects.create(kind=Alert.Kind.DATABASE_DOWN, opened_at=opened_at, closed_at=clear_since)
        self._send(now)

    def _queue(self, status: str, at: datetime, cause: str = "") -> None:
        change = messages.change(status, Alert.Kind.DATABASE_DOWN, "", "", "", amount=int(status == "opened"), at=at)
        for channel in paging.channels if (paging := configuration().alerts) else ():
            self._unsent[channel].append(change | {"title": change["title"] + cause})

    def _send(self, now: datetime) -> None:
        for channel, changes in self._unsent.items():
            if changes and now >= self._retry_at.get(channel, now) and (paging := configuration().alerts):
                if problem := channels.send(paging, channel, messages.message(changes, paging.console)):
                    logger.warning("Alerts could not be sent by %s, and will be tried again: %s", channel, problem)
                    self._retry_at[channel] = now + _RETRY_AFTER
                else:
                    changes.clear()


class _Marker:
    """Empty, so that it fits on the disk that has just filled up. Where it cannot be made, people are still told."""

    def __init__(self) -> None:
        database = repr([connection.settings_dict[key] for key in ("HOST", "PORT", "NAME")])
        folder = getattr(settings, "INORDER_RUN_FOLDER", None) or tempfile.gettempdir()
        self._path = Path(folder, f"inorder-outage-{hashlib.sha256(database.encode()).hexdigest()[:16]}")
        self._is_missing = False

    def made_at(self) -> datetime | None:
        with suppress(OSError):
            return datetime.fromtimestamp(self._path.stat().st_mtime, UTC)
        return None

    def make(self) -> bool:
        """False if another process has."""
        try:
            self._path.touch(exist_ok=False)
        except FileExistsError:
            return False
        except OSError:
            self._is_missing = True
        return True

    def remove(self) -> bool:
        """False if another process has."""
        was_missing, self._is_missing = self._is_missing, False
        try:
            self._path.unlink()
        except OSError:
            return was_missing
        return True
