"""What RQ workers run. A job takes no arguments: PostgreSQL knows what there is to do."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pkgutil import resolve_name
from threading import Event

from django.db import Error, close_old_connections
from django.utils import timezone

from ingest import processes
from ingest.apply import batches
from ingest.db import outages
from ingest.destinations.sender import Sender
from ingest.operations import runner as operations
from ingest.replay import runner as replays
from ingest.retention import sweep
from ingest.store import rollbacks, sessions, wake
from ingest.streams import configuration
from ingest.upgrade import steps as upgrades
from ingest.values import safe_errors

logger = logging.getLogger(__name__)

# After this long a job hands over to a new one, so that its worker can stop when it is asked to.
JOB_SECONDS = 1.0
GATHER_SECONDS = 0.2
# Set when this process has been asked to stop.
stopping = Event()


def apply() -> None:
    with database_or_later():
        if not batches.drain(configuration().streams, JOB_SECONDS, GATHER_SECONDS):
            wake.now(wake.APPLY)


def deliver() -> None:
    """Runs for as long as there is work: handing over would mean waiting for the slowest request."""
    with database_or_later():
        Sender(configuration(), stopping.is_set).run()
        # Receivers now hold these revisions. The clock would take up to a second to note it.
        rollbacks.advance()


def operate() -> None:
    """Bulk operations, replays, retention and upgrades, a step of each in turn."""
    deadline = time.monotonic() + JOB_SECONDS
    with database_or_later():
        while (due := next_long_work()) and (pause := (due - timezone.now()).total_seconds()) < JOB_SECONDS:
            if stopping.wait(max(pause, 0)) or time.monotonic() > deadline:
                wake.now(wake.OPERATE)
                return
            if not sum(map(_try, (operations.step, replays.step, sweep.step, upgrades.step))):
                return


def _try(step: Callable[[], bool]) -> bool:
    """One kind of work that fails must not stop the others."""
    try:
        return step()
    except Exception as error:
        if outages.is_away(error):
            raise
        safe_errors.log(logger, f"A step of {step.__module__} failed", error)
        return False


def next_long_work() -> datetime | None:
    times = (operations.next_due(), replays.next_due(), sweep.next_due(), upgrades.next_due())
    return min(filter(None, times), default=None)


def stand_in(work: str) -> None:
    """Do one queue's job again and again, until its workers do."""
    stop_on_signals()
    sessions.begin()
    neglected = wake.waiting_job(work)
    while processes.parent_is_alive() and not stopping.wait(0.05):
        resolve_name(wake.JOBS[work])()
        if wake.now(work) and wake.waiting_job(work) != neglected:
            return


def stop_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())


@contextmanager
def database_or_later() -> Iterator[None]:
    """A worker that does not fork must renew a dropped connection itself. The clock wakes it again."""
    close_old_connections()
    try:
        yield
    except Error as error:
        if not outages.is_away(error):
            raise
        logger.warning("PostgreSQL is away: %s", safe_errors.describe(error))
        outages.hang_up()
        stopping.wait(1)
