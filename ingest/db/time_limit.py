"""Bounds the time that a user's code may take."""

import faulthandler
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self

from ingest.db import keepalive

_GRACE_SECONDS = 5


class Overran(BaseException):
    """Not an Exception, so that the code under the limit does not catch it by accident."""


class TimeLimit:
    """Interrupts a call that takes too long. If it will not be interrupted, ends the process.

    Signals reach only the main thread, which is where workers run. A transaction that is open around the calls is
    kept alive, however long they take together.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._enforced = threading.current_thread() is threading.main_thread()
        self._running = False
        self._watched_until = 0.0
        # A short call fits in the time that any transaction may be idle.
        self._keep_alive_at = time.monotonic() + 1 if seconds + _GRACE_SECONDS < keepalive.IDLE_SECONDS else 0.0

    def __enter__(self) -> Self:
        if self._enforced:
            self._previous = signal.signal(signal.SIGALRM, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        if self._enforced:
            # An interruption that came as a call began or ended has left the timer running.
            signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.cancel_dump_traceback_later()
            signal.signal(signal.SIGALRM, self._previous)

    @contextmanager
    def call(self) -> Iterator[None]:
        if time.monotonic() > self._keep_alive_at:
            keepalive.allow(timedelta(seconds=self.seconds))
            self._keep_alive_at = time.monotonic() + 1
        if not self._enforced:
            yield
            return
        if time.monotonic() > self._watched_until:
            # This starts a thread, so one watch covers all calls that begin in the next second.
            self._watched_until = time.monotonic() + 1
            faulthandler.dump_traceback_later(self.seconds + _GRACE_SECONDS, exit=True, file=sys.__stderr__ or 2)
        self._running = True
        # Again each second, since a signal that another thread receives does not wake this one.
        signal.setitimer(signal.ITIMER_REAL, self.seconds, 1)
        try:
            yield
        finally:
            self._running = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _interrupt(self, *_: Any) -> None:
        if self._running:
            raise Overran
