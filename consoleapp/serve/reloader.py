"""Keeps the current processes alive, and on a reload replaces them with no moment in which none accepts requests."""

import logging
import socket
import time
from pathlib import Path

from django.conf import settings

from consoleapp.embedded import SetupError
from consoleapp.embedded.folder import DataFolder
from consoleapp.serve import processes
from consoleapp.serve.children import GRACE_SECONDS, Generation, Plan
from consoleapp.serve.preflight import Preflight
from consoleapp.serve.reload_record import ReloadRecord
from ingest.streams import ConfigError, load

log = logging.getLogger(__name__)


def take_snapshot() -> Path:
    """Children read a copy of the streams file, whatever becomes of the original."""
    folder = DataFolder.configured()
    folder.make()
    try:
        return folder.make_copy(settings.INORDER_STREAMS)
    except OSError as error:
        load(settings.INORDER_STREAMS)  # it has the words for a file that cannot be read
        raise SetupError(f"Cannot write to the data folder {folder.path}: {error.strerror}.") from None


class Reloader:
    def __init__(self, plan: Plan, listeners: list[socket.socket], snapshot: Path, reads_kafka: bool) -> None:
        self.plan, self.listeners = plan, listeners
        self.current = Generation(plan, listeners, snapshot, reads_kafka)
        self.is_reload_wanted = False
        self._preflight: Preflight | None = None
        # Web processes that serve until their successors can, and processes that were asked to stop.
        self._outgoing: list[processes.Child] = []
        self._leaving: list[tuple[processes.Child, float]] = []
        self._is_news = False
        self._record = ReloadRecord(plan.address.url)

    def tend(self) -> None:
        try:
            self._reload()
        except (SetupError, ConfigError) as error:
            # As text: the log leaves out an exception's message, and these were written to be shown.
            log.error("Not reloaded; the old streams, secrets and code stay in use. %s", str(error))
            self._record.refused(str(error))
        for child in self.current.children:
            if status := child.tend():
                cause = f"signal {-status}" if status < 0 else f"status {status}"
                log.warning("The %s ended with %s; starting another.", child.name, cause)
        if self.current.is_serving():
            self._dismiss(self._outgoing)
            self._outgoing = []
        self._leaving = [(child, deadline) for child, deadline in self._leaving if not child.has_left(deadline)]
        if self._is_news and not (self._outgoing or self._leaving):
            self._is_news = False
            log.info("Reloaded %s, its secrets and its code.", settings.INORDER_STREAMS)

    def stop(self) -> None:
        if self._preflight:
            self._preflight.abandon()
        for listener in self.listeners:  # or new connections would wait in them for nobody
            listener.close()
        leaving = [child for child, _ in self._leaving]
        processes.stop([*self.current.children, *self._outgoing, *leaving], GRACE_SECONDS)
        self.current.close()

    def _reload(self) -> None:
        if self._preflight is None:
            if self.is_reload_wanted:
                self.is_reload_wanted = False
                self._preflight = Preflight(take_snapshot(), activates=bool(self.plan.workers))
        elif self._preflight.is_over():
            preflight, self._preflight, old = self._preflight, None, self.current
            self.current = Generation(self.plan, self.listeners, preflight.snapshot, reads_kafka=preflight.conclude())
            self._outgoing += old.web
            self._dismiss(old.background)
            old.close()
            self._is_news = True
            self._record.reloaded()

    def _dismiss(self, children: list[processes.Child]) -> None:
        for child in children:
            child.ask_to_stop()
            self._leaving.append((child, time.monotonic() + GRACE_SECONDS))
