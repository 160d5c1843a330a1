"""The readiness report, as a stream's call gives it."""

from collections import Counter
from datetime import timedelta

from ninja import Schema

from ingest.reports import disorder, readiness
from ingest.streams import configuration
from ingest.values import durations


class GapsOut(Schema):
    filled: int
    given_up: int
    open: int
    timed_out: int
    median_seconds: float | None
    longest_seconds: float | None


class ReadinessOut(Schema):
    ready: bool
    obstacles: list[str]
    advice: list[str]
    events: int = 0
    invalid: int = 0
    missing: dict[str, int] = {}
    out_of_order: int = 0
    longest_delay_seconds: float | None = None
    duplicates: int = 0
    gaps: GapsOut | None = None
    suggested_gap_timeout: str | None = None


def readiness_of(stream: str, totals: Counter[str]) -> ReadinessOut | None:
    """None unless the stream is being observed."""
    if (policy := configuration().streams.get(stream)) is None or policy.mode != "observe":
        return None
    report = readiness.assess(policy, disorder.measure(stream), totals)
    out = ReadinessOut(ready=report.is_ready, obstacles=report.obstacles, advice=report.advice)
    if measures := report.measures:
        out.events, out.invalid, out.missing = measures.events, measures.invalid, measures.missing
        out.out_of_order, out.duplicates = len(measures.delays), measures.duplicates
        out.longest_delay_seconds = _seconds(measures.longest_delay)
    if gaps := report.gaps:
        out.gaps = GapsOut(
            filled=len(gaps.waits),
            given_up=gaps.given_up,
            open=gaps.open,
            timed_out=gaps.timed_out,
            median_seconds=_seconds(gaps.median),
            longest_seconds=_seconds(gaps.longest),
        )
    if report.suggested_gap_timeout:
        out.suggested_gap_timeout = durations.show(report.suggested_gap_timeout)
    return out


def _seconds(length: timedelta | None) -> float | None:
    return None if length is None else length.total_seconds()
