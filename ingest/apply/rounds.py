"""Takes turns between the streams that have work."""

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping

from ingest.apply import batches, claims
from ingest.streams import Policy

# Events a second above which they are left to gather, unless a round has this many already.
_BUSY, _WORTH_A_BATCH = 300, 800
# So few that come together are chance, and must not make the next ones wait.
_BURST = 10
# The most streams whose batches run together.
_TOGETHER = 500
# After so many streams that ran alone, a round asks again which of the rest have work.
_TURNS = 50


class Pace:
    """While single events come thick and fast, it lets them gather: many small batches would cost more than intake."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last_round_at = seconds, -math.inf

    def after_round(self, began: float, done: int) -> None:
        if max(_BURST, _BUSY * (began - self._last_round_at)) < done < _WORTH_A_BATCH:
            time.sleep(self._seconds)
        self._last_round_at = began


def drain(
    policies: Mapping[str, Policy],
    seconds: float = math.inf,
    pace: Pace | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    first: str = "",
) -> bool:
    """Work until nothing can be claimed (True), or until the time is up or it should stop (False).

    The stream `first` gets a batch before the database is asked which have work.
    """
    deadline, expected = time.monotonic() + seconds, policies.get(first)
    while (began := time.monotonic()) < deadline:
        done = 0
        for claimed in [batches.run_next(expected)] if expected else _round(policies):
            done += claimed
            # A round is not cut short for time, or the last streams would never have their turn.
            if should_stop():
                return False
        if not (done or expected):
            return True
        if done and pace:
            pace.after_round(began, done)
        expected = None
    return False


def _round(policies: Mapping[str, Policy]) -> Iterator[int]:
    """Gives each stream that has work one batch, and yields how many tasks each turn claimed.

    Workers go in different orders, and leave out what another has done since.
    """
    busy = [policies[name] for name in claims.streams_with_work(policies.values())]
    random.shuffle(busy)
    alone = [policy for policy in busy if not batches.may_run_together(policy)]
    together = list(filter(batches.may_run_together, busy))
    while len(together) > 1:
        claimed, others = batches.run_together(together[:_TOGETHER])
        yield claimed
        alone, together = alone + others, together[_TOGETHER:]
    alone += together
    while alone:
        yield from map(batches.run_next, alone[:_TURNS])
        rest = alone[_TURNS:]
        alone = [policies[name] for name in claims.streams_with_work(rest)] if rest else []
