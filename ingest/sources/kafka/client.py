"""Finds out at start-up whether the consumers could run, without calling a broker."""

import logging
from collections.abc import Iterable

from ingest.streams import ConfigError, Policy

# librdkafka would warn that it was given no broker.
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)


def check(policies: Iterable[Policy]) -> None:
    for name, kafka in ((policy.name, policy.kafka) for policy in policies if policy.kafka):
        try:
            from confluent_kafka import Consumer, KafkaException
        except ModuleNotFoundError:
            raise ConfigError(
                f"[streams.{name}] kafka: it needs confluent-kafka. Install it with: pip install confluent-kafka"
            ) from None
        try:
            Consumer({**kafka.client_options(), "logger": _SILENT}).close()
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else error
            raise ConfigError(f"[streams.{name}] kafka: librdkafka refuses its options: {cause}") from None
