"""Turns a Kafka message into a request of one event, whatever bytes it holds."""

import codecs
from datetime import datetime
from operator import methodcaller
from typing import NamedTuple

from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Message

from ingest.inbox.accept import read_request
from ingest.inbox.writer import Arrival
from ingest.sources.kafka import records
from ingest.streams import Policy

# Given a name that is not UTF-8, `headers()` sets an error and still returns a list, with a null pointer in it.
# CPython stops checking for that once a direct call is hot, and then crashes. A call from C is always checked.
_checked_headers = methodcaller("headers")


class Fetched(NamedTuple):
    partition: int
    offset: int
    arrival: Arrival
    # The first offset that the partition still had when this was fetched.
    log_start: int


def read(policy: Policy, message: Message, now: datetime, log_start: int) -> Fetched:
    topic, partition, offset = message.topic(), message.partition(), message.offset()
    assert topic is not None and partition is not None and offset is not None
    key, value, (clock, timestamp) = message.key(), message.value(), message.timestamp()
    timestamp = -1 if clock == TIMESTAMP_NOT_AVAILABLE else timestamp
    headers = records.headers(topic, partition, offset, timestamp, key, _own_headers(message), value is None)
    [arrival] = read_request(policy, [(value or b"").removeprefix(codecs.BOM_UTF8)], headers, now)
    return Fetched(partition, offset, arrival, log_start)


def _own_headers(message: Message) -> records.Pairs | None:
    try:
        return [(name.encode(), value) for name, value in _checked_headers(message) or []]
    except (UnicodeDecodeError, SystemError):
        return None
