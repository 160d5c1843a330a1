"""Kafka behind the interface for sources. confluent-kafka is an extra, so it is imported only where it is needed."""

import logging
from collections.abc import Iterator
from datetime import datetime
from threading import Event
from typing import Self

from ingest.db import sql
from ingest.models import KafkaPartition
from ingest.sources.kafka import health
from ingest.sources.kafka.config import KafkaConfig
from ingest.streams import Policy, broker
from ingest.streams.config.sources import ConsumerFailed, Health, Source

# librdkafka would warn that it was given no broker.
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)
# Every topic has a partition 0. Partitions that are found later are rewound if it is.
_LIST_TOPICS = """
    INSERT INTO ingest_kafkapartition (stream, topic, partition)
    SELECT name, policy #>> '{kafka,topic}', 0 FROM ingest_stream WHERE policy #>> '{kafka,topic}' IS NOT NULL
    ON CONFLICT DO NOTHING
"""


class Kafka(KafkaConfig, Source):
    key = "kafka"
    title = "Kafka"
    Details = health.KafkaOut
    on_redelivery = "It is dropped. A message with no id is recognised by its topic, partition and offset."
    field_meanings = {
        "id": "Tells a repeat from a new event. A message without one is known by its position in Kafka.",
        "deleted": "Optional. True, or a tombstone, marks the aggregate as deleted.",
    }

    @property
    def origin(self) -> str:
        return f"topic {self.topic}"

    @property
    def summary(self) -> str:
        return f"Reads the topic {self.topic} at {', '.join(self.brokers)}, in the consumer group {self.group}."

    def check(self) -> None:
        try:
            from confluent_kafka import Consumer, KafkaException
        except ModuleNotFoundError:
            raise ValueError("it needs confluent-kafka. Install it with: pip install confluent-kafka") from None
        try:
            Consumer({**self.client_options(), "logger": _SILENT}).close()
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else error
            raise ValueError(f"librdkafka refuses its options: {cause}") from None

    def consume(self, policy: Policy, stopping: Event) -> None:
        from confluent_kafka import KafkaException

        from ingest.sources.kafka.consumer import StreamConsumer

        try:
            StreamConsumer(policy, self).run(stopping)
        except KafkaException as error:
            raise ConsumerFailed(error.args[0].str()) from error

    def health(self, stream: str, now: datetime) -> Health:
        return health.describe(self, stream, self.topic, self.group, now)

    def conflict_with(self, other: Self, its_stream: str) -> str | None:
        if (self.topic, self.group) == (other.topic, other.group) and {*self.brokers} & {*other.brokers}:
            return (
                f"group: {its_stream} reads this topic in the same group, "
                "so each would get only some of its messages; name another group"
            )
        return None

    @property
    def offsets_topic(self) -> str:
        return self.topic

    @property
    def example_headers(self) -> dict[str, str]:
        return broker.place(self.topic, 0, 0, None, "example")

    @classmethod
    def rewind(cls) -> None:
        sql.run(_LIST_TOPICS)
        KafkaPartition.objects.update(must_rewind=True)

    @classmethod
    def after_restore(cls) -> Iterator[str]:
        if partitions := list(KafkaPartition.objects.order_by("stream", "topic", "partition")):
            yield "Inorder will read Kafka again from these offsets, and these topics' other partitions from the start:"
        for one in partitions:
            offset = "earliest" if one.next_offset is None else one.next_offset
            yield f"  {one.stream}: topic {one.topic}, partition {one.partition}, offset {offset}"
        yield "If a stream reads a Kafka topic that is not listed here, move its group back to the earliest offsets."
