"""The time that the engine budgets its work by. It passes when a test says so, never because the machine pauses."""

import pytest
from django.utils import timezone

from ingest.apply import stream_projector
from ingest.db import scans, timers
from ingest.destinations import messages


class Stopwatch:
    seconds = 0.0

    def monotonic(self):
        return self.seconds

    perf_counter = monotonic


STOPWATCH = Stopwatch()


@pytest.fixture(autouse=True)
def stopwatch(monkeypatch):
    STOPWATCH.seconds = 0.0
    for module in (stream_projector, messages, scans):
        monkeypatch.setattr(module, "time", STOPWATCH)
    # `wait` cannot move PostgreSQL's clock.
    monkeypatch.setattr(timers, "now", timezone.now)
    return STOPWATCH
