"""A thread beside the clock, so that a slow webhook delays no deadline.

A dead clock cannot raise its own alert, so web and worker processes keep one too, in reserve.
"""

import itertools
import logging
import os
import time
from threading import Thread

from django.db import connection, transaction

from ingest.alerts import database_outage, evaluation, liveness, notifications, outdated
from ingest.apps import is_hosted
from ingest.db import outages
from ingest.streams import configuration
from ingest.values import safe_errors
from ingest.values.heartbeats import CLOCK

logger = logging.getLogger(__name__)

_ON_DUTY_SECONDS, _IN_RESERVE_SECONDS = 2, 10
# A pulse may be a minute old, so on duty it calls the roll less often than it sends.
_TURNS_PER_LOOK = 4
# By process id, since a fork inherits no thread.
_started: dict[int, Thread] = {}


def start(*, on_duty: bool = False) -> None:
    thread = Thread(target=Watchdog(on_duty).run, name="lookout", daemon=True)
    if _started.setdefault(os.getpid(), thread) is thread or on_duty:
        thread.start()
    if on_duty:
        database_outage.start()


def start_in_host() -> None:
    """A host's processes are not ours to start, so one that stores events takes up the watch."""
    if is_hosted() and os.getpid() not in _started:
        # A host's tests roll back, and so start none.
        transaction.on_commit(start)


class Watchdog:
    def __init__(self, on_duty: bool) -> None:
        self._on_duty, self._roll_call = on_duty, liveness.RollCall()
        self._outdated = outdated.Notice()

    def run(self) -> None:
        for turn in itertools.count():
            time.sleep(_ON_DUTY_SECONDS if self._on_duty else _IN_RESERVE_SECONDS)
            try:
                if self._on_duty and turn % _TURNS_PER_LOOK:
                    _notify()
                else:
                    self.look()
            except Exception as error:
                if not outages.is_away(error):
                    safe_errors.log(logger, "Alerts could not be looked after", error)
                self._roll_call = liveness.RollCall()
                connection.close()
            if not self._on_duty:
                connection.close()

    def look(self) -> None:
        self._outdated.log_once()
        if self._roll_call.is_gone(CLOCK):
            try:
                evaluation.watch()
            except Exception as error:  # it may be what stopped the clock, and that must still be told
                safe_errors.log(logger, "Alerts could not be opened or closed", error)
        elif not self._on_duty:
            return
        for process in (*liveness.beat_for_workers(), *liveness.consumers()):
            self._roll_call.is_gone(process)
        _notify()


def _notify() -> None:
    if paging := configuration().alerts:
        notifications.queue_changes(paging)
        notifications.send_due(paging)
