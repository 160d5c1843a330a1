"""Lets small requests that come together share one commit. Each is answered only after that commit."""

import asyncio
import logging
from collections import defaultdict
from threading import Condition, Lock, Thread

from ingest.db import outages
from ingest.inbox import writer
from ingest.inbox.accept import store_without_waking, wake_workers
from ingest.inbox.writer import Arrival
from ingest.streams import Policy
from ingest.values import safe_errors

logger = logging.getLogger(__name__)

# A commit that waits on a lock must not hold up the requests behind it.
_PATIENCE_SECONDS = 0.25
# A commit costs as much as ten requests do. So after a crowd, the next one waits this long for as many again.
_CROWD, _LINGER_SECONDS = 3, 0.01


class _Request:
    def __init__(self, policy: Policy, arrivals: list[Arrival]) -> None:
        self.policy, self.arrivals = policy, arrivals
        self.is_stored = False
        self.outage: Exception | None = None
        self.answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class Committer(Thread):
    """One thread stores all that has gathered, so that one connection stays warm and the others need none."""

    def __init__(self) -> None:
        super().__init__(name="committer", daemon=True)
        self._waiting: list[_Request] = []
        self._wanted, self._has_enough = 1, Condition(Lock())

    async def store(self, policy: Policy, arrivals: list[Arrival]) -> bool:
        """False if the request must try alone."""
        request = _Request(policy, arrivals)
        with self._has_enough:
            self._waiting.append(request)
            if (place := len(self._waiting)) == self._wanted:
                self._has_enough.notify()
        loop = request.answered.get_loop()
        # The first in the line keeps the time for all.
        impatience = loop.call_later(_PATIENCE_SECONDS, self._leave_the_line, request) if place == 1 else None
        await request.answered
        if impatience:
            impatience.cancel()
        if request.outage:
            raise request.outage
        return request.is_stored

    def _leave_the_line(self, first: _Request) -> None:
        with self._has_enough:
            if first in self._waiting:
                _answer(self._waiting)
                self._waiting = []

    def run(self) -> None:
        crowd = 0
        while True:
            group, by_kind = self._gather(crowd), defaultdict(list)
            for request in group:
                by_kind[writer.kind(request.policy)].append(request)
            for requests in by_kind.values():
                _store_together(requests)
            _wake_once([request for request in group if request.is_stored])
            crowd = len(group) + len(self._waiting)
            group[0].answered.get_loop().call_soon_threadsafe(_answer, group)

    def _gather(self, crowd: int) -> list[_Request]:
        with self._has_enough:
            if crowd >= _CROWD:
                self._wanted = crowd
                self._has_enough.wait_for(lambda: len(self._waiting) >= crowd, _LINGER_SECONDS)
            self._wanted = 1
            self._has_enough.wait_for(lambda: self._waiting)
            group, self._waiting = self._waiting, []
        return group


def _answer(requests: list[_Request]) -> None:
    for request in requests:
        if not request.answered.cancelled():
            request.answered.set_result(None)


def _store_together(requests: list[_Request]) -> None:
    """After any fault but an outage each unstored request tries alone, so only the one at fault fails."""
    try:
        with outages.sound_connection():
            store_without_waking([(request.policy, request.arrivals) for request in requests])
    except Exception as error:
        for request in requests:
            if outages.is_away(error):
                request.outage = error
            else:
                # An id conflict takes a second statement, and the first has committed by then.
                request.is_stored = all(one.is_new for one in request.arrivals)
    else:
        for request in requests:
            request.is_stored = True


def _wake_once(stored: list[_Request]) -> None:
    """A worker that is woken looks at every stream."""
    try:
        if stored:
            wake_workers(stored[0].policy.name, [arrival for request in stored for arrival in request.arrivals])
    except Exception as error:
        # The events are stored, and the clock will find them.
        safe_errors.log(logger, "The workers could not be woken", error)
