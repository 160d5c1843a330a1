"""Geometry for the charts' SVG. Every drawing is 100 units high and one unit wide for each point."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from ingest.store.counts import RECEIVED, at
from ingest.values.delivery import DeliveryOutcome
from ingest.values.lifecycle import OUTCOMES, Outcome

WINDOWS = {"15m": 15, "1h": 60, "6h": 360}
_MOST_BARS = 72
# Stream, minute, name and amount.
Count = tuple[str, datetime, str, int]


class Series(NamedTuple):
    """`name` is an outcome, or `failed` for all of a subject's `failures`."""

    name: str
    label: str
    tone: str


class Subject(NamedTuple):
    series: tuple[Series, ...]
    failures: frozenset[str]


_FAILED = Series("failed", "Failed", "bad")
_DECIDED = (
    Series(Outcome.APPLIED, "Applied", "good"),
    Series(Outcome.STALE, "Stale", "quiet"),
    Series(Outcome.DUPLICATE, "Duplicate", "busy"),
    Series(Outcome.PARKED, "Parked", "warn"),
)
_ANSWERED = (
    Series(DeliveryOutcome.DELIVERED, "Delivered", "good"),
    Series(DeliveryOutcome.RATE_LIMITED, "Rate limited", "warn"),
)
EVENTS = Subject((*_DECIDED, _FAILED), frozenset(OUTCOMES) - {one.name for one in _DECIDED} - {Outcome.DISCARDED})
DELIVERIES = Subject((*_ANSWERED, _FAILED), frozenset(DeliveryOutcome) - {one.name for one in _ANSWERED})
# Listed even at zero, so that the mix keeps its shape.
_ALWAYS_IN_THE_MIX = (
    DeliveryOutcome.DELIVERED,
    DeliveryOutcome.RATE_LIMITED,
    DeliveryOutcome.AUTH_FAILED,
    DeliveryOutcome.DESTINATION_NOT_FOUND,
    DeliveryOutcome.VALIDATION_FAILED,
)


class Share(NamedTuple):
    outcome: str
    amount: int
    percent: float


class Block(NamedTuple):
    tone: str
    top: float
    height: float


class Bar(NamedTuple):
    at: datetime
    summary: str
    blocks: list[Block]


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    scale: tuple[int, int, int]
    legend: list[tuple[Series, int]]
    minutes_per_bar: int


class Activity:
    """Counts for the last `minutes` minutes, the current one included."""

    def __init__(self, now: datetime, minutes: int, subject: Subject = EVENTS) -> None:
        self._series, self._failures = subject
        self.minutes_per_bar = -(-minutes // _MOST_BARS)
        self.since = now.replace(second=0, microsecond=0) - timedelta(minutes=minutes - 1)
        self._step = timedelta(minutes=self.minutes_per_bar)
        self._outcomes: list[Counter[str]] = [Counter() for _ in range(minutes // self.minutes_per_bar)]
        self._received: Counter[tuple[str, int]] = Counter()

    def add(self, rows: Iterable[Count]) -> None:
        for stream, minute, name, amount in rows:
            # Another host's clock may be a little ahead.
            index = min((minute - self.since) // self._step, len(self._outcomes) - 1)
            if name == RECEIVED:
                self._received[stream, index] += amount
            else:
                self._outcomes[index]["failed" if name in self._failures else name] += amount

    def received(self, stream: str) -> list[int]:
        return [self._received[stream, index] for index in range(len(self._outcomes))]

    def chart(self) -> Chart:
        top = _round_top(max(sum(counts[series.name] for series in self._series) for counts in self._outcomes))
        bars = [
            _bar(self.since + index * self._step, self._series, counts, top)
            for index, counts in enumerate(self._outcomes)
        ]
        legend = [(series, sum(counts[series.name] for counts in self._outcomes)) for series in self._series]
        return Chart(bars, (top, top // 2, 0), legend, self.minutes_per_bar)


def of_destination(rows: Iterable[Count], destination: str) -> list[Count]:
    """The counts of one destination's attempts, named by outcome alone."""
    outcomes = {at(outcome, destination): outcome for outcome in DeliveryOutcome}
    return [(stream, minute, outcomes[name], amount) for stream, minute, name, amount in rows if name in outcomes]


def mix(rows: Iterable[Count]) -> list[Share]:
    amounts: Counter[str] = Counter()
    for _, _, outcome, amount in rows:
        amounts[outcome] += amount
    return [
        Share(outcome, amount, amount and max(round(100 * amount / amounts.total(), 1), 1))
        for outcome in DeliveryOutcome
        if (amount := amounts[outcome]) or outcome in _ALWAYS_IN_THE_MIX
    ]


def sparkline(amounts: list[int]) -> str:
    """The `points` of a polyline."""
    top = max(*amounts, 1)
    return " ".join(f"{x},{100 - 100 * amount // top}" for x, amount in enumerate(amounts))


def _bar(at: datetime, every: Iterable[Series], counts: Counter[str], scale: int) -> Bar:
    present = [series for series in every if counts[series.name]]
    blocks, top = [], 100.0
    for series in present:
        # One failure among thousands must still show.
        height = max(100 * counts[series.name] / scale, 1)
        top -= height
        blocks.append(Block(series.tone, round(top, 2), round(height, 2)))
    return Bar(at, ", ".join(f"{counts[series.name]:,} {series.label.lower()}" for series in present), blocks)


def _round_top(highest: int) -> int:
    """A round number whose half is round too."""
    unit = 10 ** max(len(str(highest)) - 2, 0)
    return int(next(step * unit for step in (10, 12, 16, 20, 30, 40, 50, 60, 80, 100) if step * unit >= highest))
