"""What the elected clock does: it keeps deadlines, wakes the workers for what is due, and runs the periodic tasks.

All of it is safe to run twice, as happens for a moment when another clock takes over.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from django.utils import timezone

from ingest.alerts import database_outage, evaluation, liveness, notifications, sending, threads, watchdog
from ingest.apply import claims, deadlines, leases
from ingest.completeness.heads import upkeep
from ingest.db import queues, sql, timers
from ingest.erasure import erasures
from ingest.incidents import letters, tally
from ingest.operations import control
from ingest.replay import cleanup
from ingest.sources.http import refusals
from ingest.store import causes, counts, heartbeats, rollbacks, sessions, wake
from ingest.streams import configuration
from ingest.worker import jobs, loop
from ingest.worker.spares import Spare

_TICK_SECONDS, _IDLE_TICK_SECONDS = 0.25, 1
_IDLE_AFTER_SECONDS = 10
_BEAT_SECONDS, _RETRY_SECONDS, _NOTIFY_SECONDS = 5, 10, 2
_HOUR = 3600
# Every write to an event or a delivery leaves a counter delta, and every action of an operator an audit entry.
_ACTIVITY = "SELECT EXISTS (SELECT FROM ingest_counterdelta), (SELECT max(id) FROM ingest_auditentry)"
_LEASED = "SELECT DISTINCT stream FROM ingest_lease"


@dataclass
class PeriodicTask:
    # Returns True if it has more to do at the next tick.
    function: Callable[[], bool | None]
    seconds: float
    # The longer interval, if it has one, while the service is idle.
    idle_seconds: float = 0
    # Whether its latest run reached its end.
    is_healthy: bool = False
    _began: float = -math.inf
    _took: float = 0

    def run_if_due(self, is_idle: bool) -> None:
        # One that has grown slow runs less often, so that it never takes much of the database.
        interval = max(self.seconds, self.idle_seconds * is_idle, 20 * self._took)
        if (now := time.monotonic()) - self._began < (interval if self.is_healthy else _RETRY_SECONDS):
            return
        self._began, self.is_healthy = -math.inf, False  # after an outage it runs at once
        has_more = None
        with loop.failure_logged(f"The periodic task {self.function.__module__}.{self.function.__name__}"):
            has_more = self.function()
            self.is_healthy = True
        self._began, self._took = -math.inf if has_more else now, time.monotonic() - now


def periodic_tasks() -> list[PeriodicTask]:
    prunes = (counts.prune, causes.prune, refusals.prune, evaluation.prune, control.prune, heartbeats.prune)
    return [
        PeriodicTask(rollbacks.advance, 1, idle_seconds=60),
        PeriodicTask(counts.fold, 2, idle_seconds=60),
        PeriodicTask(causes.file, 1, idle_seconds=4),
        PeriodicTask(upkeep.review, 1, idle_seconds=4),
        PeriodicTask(evaluation.watch, 1, idle_seconds=4),
        PeriodicTask(letters.follow, 1, idle_seconds=60),
        PeriodicTask(tally.update, 1, idle_seconds=4),
        PeriodicTask(timers.correct, 5, idle_seconds=10),
        PeriodicTask(liveness.Monitor().check_all, 5),
        PeriodicTask(watchdog.PolicyNotice().log_once, 10),
        PeriodicTask(queues.shrink, 10),
        PeriodicTask(erasures.second_pass, 30),
        # Once: only the code that was loaded last may outdate a replay.
        PeriodicTask(cleanup.outdate_other_code, math.inf),
        *(PeriodicTask(prune, _HOUR) for prune in (*prunes, upkeep.prune)),
    ]


class Clock:
    def __init__(self) -> None:
        self.tasks = [PeriodicTask(self._wake_long_work, 1, idle_seconds=4), *periodic_tasks()]
        self._spares = {queue: Spare(queue) for queue in jobs.QUEUES}
        self._is_elected, self._next_beat = True, 0.0
        self._active_at, self._last_audit_pk = time.monotonic(), None

    def run(self) -> None:
        sessions.begin()
        loop.stop_on_signals()
        # In threads, so that a slow webhook delays no deadline, and a frozen database is still paged.
        self._sender = sending.Sender()
        threads.repeat(self._notify, _NOTIFY_SECONDS, keep_connection=True)
        database_outage.start()
        try:
            loop.run(self._step, wait=lambda: loop.sleep(_IDLE_TICK_SECONDS if self._is_idle() else _TICK_SECONDS))
        finally:
            self._stop_spares()

    @loop.database_or_later()
    def _step(self) -> None:
        self.tick()

    def tick(self) -> None:
        self._is_elected = heartbeats.is_elected()
        if self._is_elected:
            self._note_activity()
            keep_deadlines()
            self._wake(wake.APPLY)
            self._wake(wake.DELIVER)
            for task in self.tasks:
                task.run_if_due(self._is_idle())
        else:
            self._stop_spares()
        # A clock that cannot do its tasks writes no heartbeat, so that it is replaced or paged.
        if all(task.is_healthy for task in self.tasks) and time.monotonic() >= self._next_beat:
            heartbeats.beat(heartbeats.CLOCK)
            self._next_beat = time.monotonic() + _BEAT_SECONDS

    def _wake(self, queue: str) -> None:
        if streams := jobs.QUEUES[queue].due():
            wake.now(queue, streams[0])
        self._spares[queue].start_or_stop(has_work=bool(streams))

    def _wake_long_work(self) -> None:
        """A periodic task, since it takes several queries and nothing waits for it while the service is idle."""
        self._wake(wake.OPERATE)

    def _note_activity(self) -> None:
        [(has_deltas, audit_pk)] = sql.run(_ACTIVITY, keep_plan=True)
        if has_deltas or audit_pk != self._last_audit_pk:
            self._active_at, self._last_audit_pk = time.monotonic(), audit_pk

    def _is_idle(self) -> bool:
        return time.monotonic() - self._active_at > _IDLE_AFTER_SECONDS

    def _notify(self) -> None:
        if self._is_elected:
            notifications.notify(self._sender, _NOTIFY_SECONDS)

    def _stop_spares(self) -> None:
        for spare in self._spares.values():
            spare.stop()


def keep_deadlines() -> None:
    """Queue the retries and gap deadlines that are due, and free the batches of workers that died or hung."""
    streams = configuration().streams
    deadlines.queue_due(streams, timezone.now())
    if leased := [streams[name] for (name,) in sql.run(_LEASED, keep_plan=True) if name in streams]:
        for name in claims.streams_with_work(leased):
            leases.take_back_abandoned(streams[name])
