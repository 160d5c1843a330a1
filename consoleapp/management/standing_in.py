"""While `serve` is not running, a command does the workers' part of its operation or replay."""

import time
from datetime import timedelta

from django.core.management.base import CommandError
from django.utils import timezone

from ingest.apply import batches, deadlines, leases
from ingest.destinations.sender import Sender
from ingest.management.checked import checked_configuration
from ingest.models import Delivery, Operation, Pulse, Stream
from ingest.operations import runner
from ingest.replay import runner as replaying

# The clock shows itself every five seconds.
_CLOCK_GONE_AFTER = timedelta(seconds=8)
_TURN_SECONDS = 0.5


class StandIn:
    def __init__(self) -> None:
        self._has_deliveries: bool | None = None
        if not is_served():
            _check_policies()

    def work(self, operation: Operation) -> bool:
        """True if there may be more to do at once."""
        if is_served():
            return False
        configuration, stepped = checked_configuration(), runner.step()
        if operation.started_at is None:
            return stepped
        _check_policies()
        deadlines.queue_due(configuration.streams, timezone.now())
        for policy in configuration.streams.values():
            leases.take_back_abandoned(policy)
        batches.drain(configuration.streams, _TURN_SECONDS)
        if self._has_deliveries is None:
            self._has_deliveries = Delivery.objects.filter(pk__in=operation.items.values("item_id")).exists()
        if self._has_deliveries:
            until = time.monotonic() + _TURN_SECONDS
            Sender(configuration, lambda: time.monotonic() > until).run()
        return stepped

    def replay(self) -> bool:
        """True if there may be more to do at once."""
        if is_served():
            return False
        _check_policies()
        return replaying.step()


def is_served() -> bool:
    return Pulse.objects.filter(name="clock", at__gt=timezone.now() - _CLOCK_GONE_AFTER).exists()


def _check_policies() -> None:
    active = dict(Stream.objects.values_list("name", "policy"))
    for name, policy in checked_configuration().streams.items():
        if active.get(name) != policy.model_dump(mode="json"):
            raise CommandError(
                f"The streams file differs from the active policy of {name}. Run serve or migrate to activate it."
            )
