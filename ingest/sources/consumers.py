"""Checks, runs and reports on the consumers of the streams that have a source."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from datetime import datetime
from threading import Event

from ingest.streams import ConfigError, Policy
from ingest.streams.config.sources import ConsumerFailed, Health

logger = logging.getLogger(__name__)

RESTART_SECONDS = 5.0


def check(policies: Iterable[Policy]) -> None:
    for policy in policies:
        if source := policy.source:
            try:
                source.check()
            except ValueError as error:
                raise ConfigError(f"[streams.{policy.name}] {source.key}: {error}") from None


def health(policies: Iterable[Policy], now: datetime) -> list[Health]:
    return [policy.source.health(policy.name, now) for policy in policies if policy.source]


def run(policies: Sequence[Policy], stopping: Event) -> None:
    """Each stream gets a thread, so that one broker's trouble delays no other.

    An unforeseen error ends them all, so that the process ends and is replaced.
    """
    with ThreadPoolExecutor(len(policies)) as threads:
        consumers = [threads.submit(_keep_consuming, policy, stopping) for policy in policies]
        wait(consumers, return_when=FIRST_EXCEPTION)
        stopping.set()
    for consumer in consumers:
        consumer.result()


def _keep_consuming(policy: Policy, stopping: Event) -> None:
    assert policy.source is not None
    while not stopping.is_set():
        try:
            policy.source.consume(policy, stopping)
        except ConsumerFailed as error:
            logger.error("The %s consumer of %s failed, and starts again: %s", policy.source.title, policy.name, error)
            stopping.wait(RESTART_SECONDS)
