"""Turns a Kafka message into its events, whatever bytes it holds."""

from datetime import datetime
from operator import methodcaller
from typing import NamedTuple

from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Message

from ingest.brokers.kafka import records
from ingest.inbox.reader import events_of_message
from ingest.inbox.writer import Arrival
from ingest.streams import Policy
from ingest.streams.config.sources import Incoming

# Given a name that is not UTF-8, `headers()` sets an error and still returns a list, with a null pointer in it.
# CPython stops checking for that once a direct call is hot, and then crashes. A call from C is always checked.
_checked_headers = methodcaller("headers")


class Fetched(NamedTuple):
    partition: int
    offset: int
    arrivals: list[Arrival]
    # The first offset that the partition still had when this was fetched.
    log_start: int


def read(policy: Policy, message: Message, now: datetime, log_start: int) -> Fetched:
    arrivals = events_of_message(policy, *incoming(message), now)
    return Fetched(message.partition() or 0, message.offset() or 0, arrivals, log_start)


def incoming(message: Message) -> Incoming:
    topic, partition, offset = message.topic(), message.partition(), message.offset()
    assert topic is not None and partition is not None and offset is not None
    key, value, (clock, timestamp) = message.key(), message.value(), message.timestamp()
    timestamp = -1 if clock == TIMESTAMP_NOT_AVAILABLE else timestamp
    own = _own_headers(message)
    headers = records.headers(topic, partition, offset, timestamp, key, own, value is None)
    return Incoming(value or b"", headers, records.original(key, own))


def _own_headers(message: Message) -> records.Pairs | None:
    try:
        return [(name.encode(), value) for name, value in _checked_headers(message) or []]
    except (UnicodeDecodeError, SystemError):
        return None
