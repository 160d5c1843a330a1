"""The time that the engine budgets its work by. It passes when a test says so, never because the machine pauses."""

import pytest
from django.utils import timezone

from ingest.apply import budget
from ingest.delivery import messages
from ingest.reports import scanning
from ingest.store import timers


class Stopwatch:
    seconds = 0.0

    def monotonic(self):
        return self.seconds


STOPWATCH = Stopwatch()


@pytest.fixture(autouse=True)
def stopwatch(monkeypatch):
    STOPWATCH.seconds = 0.0
    for module in (budget, messages, scanning):
        monkeypatch.setattr(module, "time", STOPWATCH)
    # `wait` cannot move PostgreSQL's clock.
    monkeypatch.setattr(timers, "now", timezone.now)
    return STOPWATCH
