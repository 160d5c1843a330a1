"""Runs a consumer for each stream, on a thread of its own, so that one cluster's trouble delays no other."""

import logging
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event

from confluent_kafka import KafkaException

from ingest.sources.kafka.consumer import StreamConsumer
from ingest.streams import Policy

logger = logging.getLogger(__name__)

RESTART_SECONDS = 5.0


def run(policies: Sequence[Policy], stopping: Event) -> None:
    """An unforeseen error ends them all, so that the process ends and is replaced."""
    with ThreadPoolExecutor(len(policies)) as threads:
        consumers = [threads.submit(_keep_consuming, policy, stopping) for policy in policies]
        wait(consumers, return_when=FIRST_EXCEPTION)
        stopping.set()
    for consumer in consumers:
        consumer.result()


def _keep_consuming(policy: Policy, stopping: Event) -> None:
    while not stopping.is_set():
        try:
            StreamConsumer(policy).run(stopping)
        except KafkaException as error:
            logger.error("The Kafka consumer of %s failed, and starts again: %s", policy.name, error.args[0].str())
            stopping.wait(RESTART_SECONDS)
