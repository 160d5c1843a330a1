"""The words for what happens to a delivery, and the moves that it may make."""

from datetime import timedelta
from enum import StrEnum, auto

# A worker renews it while it waits, so a long `timeout` does not delay recovery from a dead one.
LEASE = timedelta(seconds=15)
FIRST_PROBE, SLOWEST_PROBE = timedelta(seconds=1), timedelta(seconds=25)


class DeliveryState(StrEnum):
    PENDING = auto()
    RETRYING = auto()
    DELIVERED = auto()
    DEAD = auto()
    DISCARDED = auto()


# A destination's backlog.
UNSENT = (DeliveryState.PENDING, DeliveryState.RETRYING)

_TRIED = {DeliveryState.PENDING, DeliveryState.RETRYING, DeliveryState.DELIVERED, DeliveryState.DEAD}
# A state delivery is pending again whenever its aggregate changes, from wherever it was.
DELIVERY_MOVES: dict[DeliveryState, set[DeliveryState]] = {
    DeliveryState.PENDING: _TRIED,
    DeliveryState.RETRYING: _TRIED,
    DeliveryState.DELIVERED: {DeliveryState.PENDING},
    DeliveryState.DEAD: {DeliveryState.PENDING, DeliveryState.DISCARDED},
    DeliveryState.DISCARDED: {DeliveryState.PENDING, DeliveryState.DEAD},
}


class DeliveryOutcome(StrEnum):
    """How one attempt ended. A dead delivery's reason is its last outcome."""

    DELIVERED = auto()
    RATE_LIMITED = auto()
    AUTH_FAILED = auto()
    DESTINATION_NOT_FOUND = auto()
    VALIDATION_FAILED = auto()
    SERVER_ERROR = auto()
    TIMEOUT = auto()
    NETWORK_ERROR = auto()
    HANDLER_ERROR = auto()


class DeliveryTrigger(StrEnum):
    FIRST = auto()
    RETRY = auto()
    REDRIVE = auto()
    RESEND = auto()
    BACKFILL = auto()
    PROBE = auto()
    TEST = auto()
