"""Keeps the deadlines, makes up for lost wake-ups, and stands in for workers that cannot work. Safe to run twice."""

import logging
import math
import time
from collections.abc import Callable
from datetime import datetime
from multiprocessing.process import BaseProcess

from django.utils import timezone

from ingest import processes
from ingest.alerts import evaluation, liveness, watchdog
from ingest.apply import claims, deadlines, leases
from ingest.db import outages, timers
from ingest.destinations import sender
from ingest.destinations.claims import is_any_in_flight
from ingest.erasure import erasures
from ingest.models import CounterDelta, Lease
from ingest.operations import control
from ingest.replay import cleanup
from ingest.sources.http import refusals
from ingest.store import causes, counts, rollbacks, wake
from ingest.streams import configuration
from ingest.values import safe_errors
from ingest.worker import jobs

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
# After a while in which nothing has happened, it ticks and does its frequent chores this many times less often.
RESTING, REST_AFTER_SECONDS = 4, 10
# A job that has waited this long shows that its queue's workers are gone, frozen or slow.
NEGLECTED_SECONDS = {wake.APPLY: 2.0, wake.OPERATE: 10.0}
UNDELIVERED_SECONDS = 6.0
BEAT_SECONDS, CHORE_RETRY_SECONDS = 5, 10


# Each with the seconds between its runs. One that returns True has more to do at the next tick.
CHORES: dict[Callable[[], bool | None], float] = {
    rollbacks.advance: 1,
    counts.fold: 2,
    causes.file: 1,
    evaluation.watch: 1,
    timers.correct: 5,
    erasures.second_pass: 30,
    # Once: only the code that was loaded last may outdate a replay.
    cleanup.outdate_other_code: math.inf,
    **dict.fromkeys((counts.prune, causes.prune, refusals.prune, evaluation.prune, control.prune), 3600),
}


class Clock:
    def __init__(self) -> None:
        self._next_run = dict.fromkeys(CHORES, 0.0)
        # Those whose latest run did not reach its end.
        self._undone, self._next_beat = set(CHORES), 0.0
        self._stand_ins: dict[str, BaseProcess] = {}
        # For each queue, the job that was last seen waiting in it, and since when.
        self._waiting: dict[str, tuple[str | None, float]] = {}
        self._stirred_at = self._delivering_at = time.monotonic()

    def run(self) -> None:
        watchdog.start(on_duty=True)
        try:
            while not jobs.stopping.wait(TICK_SECONDS * self._slowness):
                with jobs.database_or_later():
                    self.tick()
        finally:
            for process in self._stand_ins.values():
                process.terminate()

    @property
    def _slowness(self) -> int:
        return RESTING if time.monotonic() - self._stirred_at > REST_AFTER_SECONDS else 1

    def tick(self) -> None:
        streams, now = configuration().streams, timezone.now()
        # Every write to an event or a delivery leaves a tally.
        if CounterDelta.objects.exists():
            self._stirred_at = time.monotonic()
        deadlines.queue_due(streams, now)
        if waiting := claims.streams_with_work(streams.values()):
            for name in set(Lease.objects.filter(stream__in=waiting).values_list("stream", flat=True)):
                leases.take_back_abandoned(streams[name])
            self._see_to(wake.APPLY)
        self._see_to_deliveries(timers.now())  # their times are on the database's clock
        if (due := jobs.next_long_work()) and due <= now:
            self._see_to(wake.OPERATE)
        self._do_chores()

    def _see_to(self, work: str) -> None:
        if not wake.now(work) or self._is_neglected(work):
            self._stand_in(work)

    def _see_to_deliveries(self, now: datetime) -> None:
        """A delivery job lasts as long as its backlog, so only an end to its leases shows that its worker is frozen."""
        due = [name for name, at in sender.next_work(configuration().destinations, now).items() if at <= now]
        if not due or is_any_in_flight(due, now):
            self._delivering_at = time.monotonic()
        if due and (not wake.now(wake.DELIVER) or time.monotonic() - self._delivering_at > UNDELIVERED_SECONDS):
            self._stand_in(wake.DELIVER)

    def _do_chores(self) -> None:
        for chore, interval in CHORES.items():
            if time.monotonic() >= self._next_run[chore]:
                self._try(chore, interval * (self._slowness if interval < BEAT_SECONDS else 1))
        # A clock that cannot do its chores has no pulse, so that a lookout pages.
        if not self._undone and time.monotonic() >= self._next_beat:
            liveness.clock_beat()
            self._next_beat = time.monotonic() + BEAT_SECONDS

    def _try(self, chore: Callable[[], bool | None], interval: float) -> None:
        """One chore that fails must not stop the others."""
        began = time.monotonic()
        self._undone.add(chore)
        self._next_run[chore] = began + min(interval, CHORE_RETRY_SECONDS)
        try:
            has_more = chore()
        except Exception as error:
            if outages.is_away(error):
                raise
            safe_errors.log(logger, f"The chore {chore.__module__}.{chore.__name__} failed", error)
            self._next_run[chore] = began + CHORE_RETRY_SECONDS
            return
        self._undone.remove(chore)
        # A chore that has grown slow runs less often, so that it never takes much of the database.
        self._next_run[chore] = 0 if has_more else began + max(interval, 20 * (time.monotonic() - began))

    def _is_neglected(self, work: str) -> bool:
        job, (last_job, since) = wake.waiting_job(work), self._waiting.get(work, (None, 0.0))
        if job is None or job != last_job:
            self._waiting[work] = job, time.monotonic()
            return False
        return time.monotonic() - since > NEGLECTED_SECONDS[work]

    def _stand_in(self, work: str) -> None:
        """In a process of its own, so that a slow or crashing job delays no deadline."""
        if work not in self._stand_ins or not self._stand_ins[work].is_alive():
            self._stand_ins[work] = processes.start("ingest.worker.jobs:stand_in", work)
