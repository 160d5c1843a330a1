"""When a process counts as dead."""

from datetime import datetime, timedelta

CLOCK = "clock"
KAFKA = "kafka:"
# Longer than a restart takes.
GONE_AFTER = timedelta(minutes=1)


def is_alive(seen_at: datetime | None, now: datetime) -> bool:
    return seen_at is not None and now - seen_at < GONE_AFTER


def consumed_by(process: str) -> str:
    """The stream, if this process is a Kafka consumer."""
    return process.removeprefix(KAFKA) if process.startswith(KAFKA) else ""
