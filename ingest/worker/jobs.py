"""Each queue's work. A job takes no arguments, since PostgreSQL knows what is due, and runs until nothing is."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from ingest.apply import claims, rounds
from ingest.db import timers
from ingest.destinations import sender
from ingest.keys import backfill
from ingest.operations import runner as operations
from ingest.replay import runner as replays
from ingest.retention import sweep
from ingest.store import rollbacks, wake
from ingest.streams import configuration
from ingest.upgrade import steps as upgrades
from ingest.worker import calls, loop

# How long a job goes on before it asks whether to stop.
_STEP_SECONDS = 1.0
_LONG_WORK = (operations, replays, sweep, upgrades, backfill)

# It outlasts a job, since a worker that keeps up with a rush has one for every few events.
_pace = rounds.Pace(0.2)
# Asked between steps. A worker puts its own here, which also writes its heartbeat.
should_stop: Callable[[], bool] = loop.stopping.is_set


@loop.database_or_later()
def apply(first: str = "") -> None:
    if not should_stop():
        rounds.drain(configuration().streams, pace=_pace, should_stop=should_stop, first=first)


@loop.database_or_later()
def deliver() -> None:
    sender.Sender(configuration(), should_stop).run()
    # Receivers now hold these revisions. The clock would take up to a second to note it.
    rollbacks.advance()


@loop.database_or_later()
def operate() -> None:
    """Bulk operations, replays, retention, upgrades and the key index, a step of each in turn."""
    while not should_stop() and (due := _next_long_work()):
        pause = (due - timezone.now()).total_seconds()
        if pause > _STEP_SECONDS or loop.stopping.wait(max(pause, 0)):
            return
        has_stepped = False
        for kind in _LONG_WORK:
            with loop.failure_logged(f"A step of {kind.__name__}"):
                has_stepped |= kind.step()
        if not has_stepped:
            return


def _next_long_work() -> datetime | None:
    return min(filter(None, (kind.next_due() for kind in _LONG_WORK)), default=None)


def _streams_to_apply() -> list[str]:
    return claims.streams_with_work(configuration().streams.values())


def _streams_to_deliver() -> list[str]:
    if not (destinations := configuration().destinations):
        return []
    now = timers.now()  # their times are on the database's clock
    return [destinations[name].stream for name, at in sender.next_work(destinations, now).items() if at <= now]


def _long_work_due() -> list[str]:
    """It has no stream to be named for, since one operation can span several.

    Calls to producers count, so that the clock starts a spare worker for them where there is no other.
    """
    is_due = (due := _next_long_work()) and due <= timezone.now()
    return [""] if is_due or calls.are_due() else []


class Work(NamedTuple):
    # The streams that have such work now.
    due: Callable[[], list[str]]
    job: Callable[[], None]


QUEUES = {
    wake.APPLY: Work(_streams_to_apply, apply),
    wake.DELIVER: Work(_streams_to_deliver, deliver),
    wake.OPERATE: Work(_long_work_due, operate),
}
