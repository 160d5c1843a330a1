"""A command follows its operation or replay. While no service is running, it does the workers' part itself."""

import time
from collections.abc import Callable

from django.core.management.base import CommandError

from ingest.apply import rounds
from ingest.destinations.sender import Sender
from ingest.models import Delivery, Operation, Stream
from ingest.operations import runner as operations
from ingest.replay import runner as replays
from ingest.store import heartbeats
from ingest.streams import configuration
from ingest.worker import loop, scheduler

_STEP_SECONDS, _POLL_SECONDS = 0.5, 0.1


def check_policies() -> None:
    """Work that this process could never do must not be started."""
    if heartbeats.is_served():
        return
    active = dict(Stream.objects.values_list("name", "policy"))
    for name, policy in configuration().streams.items():
        if active.get(name) != policy.model_dump(mode="json"):
            raise CommandError(
                f"The streams file differs from the active policy of {name}. Run serve or migrate to activate it."
            )


def follow_replay(until: Callable[[], bool]) -> None:
    _follow(replays.step, until)


def follow_operation(operation: Operation, until: Callable[[], bool]) -> None:
    """A preview changes nothing else, and only an operation on deliveries sends any."""
    if operation.started_at is None:
        return _follow(operations.step, until)
    has_deliveries = Delivery.objects.filter(pk__in=operation.items.values("item_id")).exists()

    def step() -> bool:
        has_stepped = operations.step()
        scheduler.keep_deadlines()
        rounds.drain(configuration().streams, _STEP_SECONDS)
        if has_deliveries:
            deadline = time.monotonic() + _STEP_SECONDS
            Sender(configuration(), lambda: time.monotonic() > deadline).run()
        return has_stepped

    return _follow(step, until)


def _follow(step: Callable[[], bool], until: Callable[[], bool]) -> None:
    def step_unless_served() -> bool:
        if heartbeats.is_served():
            return False
        check_policies()
        return step()

    loop.run(step_unless_served, wait=lambda: time.sleep(_POLL_SECONDS), until=until)
