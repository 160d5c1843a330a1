"""Whether each stream keeps up with its Kafka topic."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from ingest.models import KafkaConsumer, KafkaPartition, Pulse
from ingest.reports import health
from ingest.streams import Policy

# A consumer reports every few seconds, and a dead one's partitions move well within this.
QUIET_AFTER = timedelta(minutes=1)
BEHIND_AT = 10_000

Status = Literal["starting", "quiet", "failing", "held", "behind", "reading"]


@dataclass(frozen=True)
class KafkaReport:
    stream: str
    topic: str
    group: str
    status: Status
    problem: str
    seen_at: datetime | None
    # The sum as last measured. None before the first measure.
    lag: int | None
    partitions: list[KafkaPartition]
    # The partitions that no consumer has measured lately.
    unread: list[int]


def describe(policies: Iterable[Policy], now: datetime) -> list[KafkaReport]:
    if not (wanted := {policy.name: policy.kafka for policy in policies if policy.kafka}):
        return []
    consumers = KafkaConsumer.objects.in_bulk(list(wanted))
    rows = list(KafkaPartition.objects.filter(stream__in=wanted).order_by("partition"))
    just_started = Pulse.objects.filter(name=health.START, at__gt=now - QUIET_AFTER).exists()
    reports = []
    for name, kafka in wanted.items():
        consumer = consumers.get(name)
        alive = consumer if consumer and now - consumer.seen_at < QUIET_AFTER else None
        partitions = [row for row in rows if (row.stream, row.topic) == (name, kafka.topic)]
        unread = [row.partition for row in partitions if not row.measured_at or now - row.measured_at > QUIET_AFTER]
        lags = [row.lag for row in partitions if row.lag is not None]
        status: Status
        if alive and alive.problem:
            status = "failing"
        elif not alive or unread or not partitions:
            status = "starting" if just_started else "quiet"
        else:
            status = "held" if alive.is_held else "behind" if sum(lags) >= BEHIND_AT else "reading"
        problem, seen_at = alive.problem if alive else "", consumer.seen_at if consumer else None
        lag = sum(lags) if lags else None
        reports.append(KafkaReport(name, kafka.topic, kafka.group, status, problem, seen_at, lag, partitions, unread))
    return reports
