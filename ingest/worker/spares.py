"""The clock starts one more worker for a queue whose own are missing, frozen or stuck.

It is a process of its own, so that a projector that hangs or crashes delays no deadline.
"""

import time
from datetime import timedelta
from multiprocessing.process import BaseProcess

from django.utils import timezone

from ingest import processes
from ingest.store import heartbeats

# A worker that is free writes a heartbeat well within this time of work coming due.
_PATIENCE = timedelta(seconds=3)


class Spare:
    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._process: BaseProcess | None = None
        self._due_since: float | None = None

    def start_or_stop(self, has_work: bool) -> None:
        is_running = self._process is not None and self._process.is_alive()
        if not has_work:
            self._due_since = None
            if is_running and self._has_a_worker():
                self.stop()
        elif self._has_waited() and not is_running and not self._has_a_worker():
            self._process = processes.start("ingest.worker.worker:run_spare", self._queue)

    def stop(self) -> None:
        """It finishes its step first."""
        if self._process:
            self._process.terminate()

    def _has_waited(self) -> bool:
        self._due_since = self._due_since or time.monotonic()
        return time.monotonic() - self._due_since > _PATIENCE.total_seconds()

    def _has_a_worker(self) -> bool:
        seen_at = heartbeats.last_seen(self._queue)
        return seen_at is not None and timezone.now() - seen_at < _PATIENCE
