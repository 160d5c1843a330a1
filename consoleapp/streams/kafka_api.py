from datetime import datetime

from django.utils import timezone
from ninja import Schema

from ingest.sources.kafka import health
from ingest.streams import configuration


class PartitionOut(Schema):
    partition: int
    stored_offset: int | None
    stored_at: datetime | None
    lag: int | None
    measured_at: datetime | None


class KafkaOut(Schema):
    topic: str
    group: str
    status: health.Status
    problem: str
    seen_at: datetime | None
    lag: int | None
    partitions: list[PartitionOut]


def of_stream(name: str) -> health.KafkaReport | None:
    policy = configuration().streams.get(name)
    return next(iter(health.describe([policy] if policy else [], timezone.now())), None)
