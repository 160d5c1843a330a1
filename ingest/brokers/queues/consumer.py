"""One stream's consumer of a queue: fetch, store, and only then acknowledge.

A batch stays in memory through an outage of the database, and is forgotten if the broker fails, which still has it.
So every fault ends in a redelivery at worst.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime
from threading import Event

from django.db import Error, connection
from django.utils import timezone

from ingest.db import outages, sql
from ingest.inbox import accept
from ingest.inbox.reader import events_of_message
from ingest.inbox.writer import Arrival
from ingest.models import QueueConsumer
from ingest.store import counts, heartbeats
from ingest.streams import Policy
from ingest.streams.config.sources import Incoming, Unreachable
from ingest.values import safe_errors
from ingest.values.exact_json import shorten, storable_text
from ingest.values.lifecycle import State

logger = logging.getLogger(__name__)

BATCH_MESSAGES = 1000
BATCH_BYTES = 8 << 20
RETRY_SECONDS = 1.0
RECONNECT_SECONDS = 2.0
REPORT_SECONDS = 5.0
# Longer than a broker takes to hand out again what could not be acknowledged.
UNACKNOWLEDGED_SECONDS = 45.0


class Reader(ABC):
    """A connection to one queue, used by one thread. After it has raised `Unreachable` it is only closed."""

    @abstractmethod
    def fetch(self) -> Sequence[Incoming]:
        """The next messages, up to about `BATCH_MESSAGES` or `BATCH_BYTES`. It waits briefly for the first."""

    @abstractmethod
    def acknowledge(self) -> None:
        """All that the last `fetch` returned is committed."""

    @abstractmethod
    def keep_alive(self) -> None:
        """Called every second in place of `fetch` while nothing can be stored. What was fetched must stay ours."""

    @abstractmethod
    def depth(self) -> int:
        """How many messages the queue has that are not yet acknowledged, as far as the broker tells."""

    @abstractmethod
    def close(self) -> None:
        """Gives back what was not acknowledged. It raises nothing."""


class Consumer:
    def __init__(self, policy: Policy, title: str, connect: Callable[[], Reader]) -> None:
        self._policy, self._title, self._connect = policy, title, connect
        self._batch: list[Arrival] = []
        self._is_held = self._database_is_away = False
        self._problem = ""
        self._stored_at: datetime | None = None
        self._next_report = self._problem_stays_until = 0.0

    def run(self, stopping: Event) -> None:
        with closing(connection):
            while not stopping.is_set():
                try:
                    with closing(self._connect()) as reader:
                        while not stopping.is_set():
                            if not self._use_database(lambda: self._take(reader)):
                                reader.keep_alive()
                                stopping.wait(RETRY_SECONDS)
                except Unreachable as error:
                    self._batch = []
                    if str(error) != self._problem:
                        logger.warning("%s, for %s: %s", self._title, self._policy.name, str(error))
                    self._problem, self._next_report = str(error), 0.0
                    self._use_database(lambda: self._report(None))
                    stopping.wait(RECONNECT_SECONDS)

    def _take(self, reader: Reader) -> None:
        """One batch. It fetches nothing until the database has answered, so an outage holds up one batch at most."""
        name, limit = self._policy.name, self._policy.max_backlog
        if not self._batch:
            self._is_held = limit is not None and counts.totals(name)[name][State.PENDING] > limit
            if time.monotonic() >= self._next_report or self._database_is_away:
                self._report(reader.depth())
            if not self._is_held:
                fetched, now = reader.fetch(), timezone.now()
                self._batch = [event for one in fetched for event in events_of_message(self._policy, *one, now)]
        if self._batch:
            with sql.brief(len(self._batch)):
                accept.store(self._policy, self._batch)
            self._batch, self._stored_at = [], timezone.now()
            # If this fails, the queue may look empty for a while, which is no recovery.
            self._problem_stays_until = time.monotonic() + UNACKNOWLEDGED_SECONDS
            reader.acknowledge()
            self._problem_stays_until = 0.0
        # Only now, since a count may work where reading or acknowledging does not.
        if self._problem and time.monotonic() >= self._problem_stays_until:
            self._problem, self._next_report = "", 0.0

    def _use_database(self, work: Callable[[], None]) -> bool:
        """Whether there is reason to go on at once."""
        try:
            work()
        except Error as error:
            if not outages.is_away(error):
                raise
            if not self._database_is_away:
                cause = safe_errors.describe(error)
                logger.warning("PostgreSQL is away, so %s waits in %s: %s", self._policy.name, self._title, cause)
            outages.hang_up()
            self._database_is_away = True
        else:
            self._database_is_away = False
        return not self._database_is_away and not self._is_held

    def _report(self, depth: int | None) -> None:
        now = timezone.now()
        problem = storable_text(shorten(self._problem, 500))
        state: dict[str, object] = {"seen_at": now, "is_held": self._is_held, "problem": problem}
        state |= {} if depth is None else {"depth": depth, "measured_at": now}
        state |= {"stored_at": self._stored_at} if self._stored_at else {}
        QueueConsumer.objects.update_or_create(stream=self._policy.name, defaults=state)
        self._stored_at = None
        self._next_report = time.monotonic() + REPORT_SECONDS
        if not self._problem:
            assert self._policy.consumer_name
            heartbeats.beat(self._policy.consumer_name)
