"""Decides whether a destination may be sent to now, from its pause, its Retry-After and its rate."""

from datetime import datetime, timedelta

from ingest.db.script import Answer, Script
from ingest.destinations.messages import Result
from ingest.models import Destination
from ingest.streams.config.destination import DestinationPolicy
from ingest.values import rates
from ingest.values.delivery import FIRST_PROBE, SLOWEST_PROBE, DeliveryTrigger
from ingest.values.delivery import DeliveryOutcome as Outcome

_SHORTEST_WAIT = timedelta(milliseconds=100)
_CHANGING = (
    "paused",
    "paused_at",
    "failures_in_a_row",
    "probe_at",
    "probed_aggregate",
    "quiet_since",
    "quiet_until",
    "resend_from",
    "digest",
)
# For the statements that follow the lock: when it was granted, and a token that is higher than any earlier one.
NOW = "(SELECT nullif(current_setting('inorder.now', true), '')::timestamptz)"
TOKEN = "(SELECT currval('ingest_delivery_token'))"
# The outer query reads the clock and takes a token only once the lock has been granted.
_LOCK = f"""
    SELECT nullif(set_config('inorder.now', CASE WHEN {{}} THEN clock_timestamp()::text ELSE '' END, true), '')
           ::timestamptz, nextval('ingest_delivery_token'), *
    FROM (SELECT {", ".join(_CHANGING)} FROM ingest_destination WHERE name = %(name)s FOR UPDATE) AS locked
"""
# Then a success changes nothing in the row, and only `concurrency` limits a claim.
_IS_HEALTHY = """
    paused = '' AND failures_in_a_row = 0 AND digest = %(digest)s AND (quiet_until > clock_timestamp()) IS NOT TRUE
    AND (
        SELECT min(due_at) <= clock_timestamp() FROM (
            SELECT due_at FROM ingest_delivery WHERE destination = %(name)s AND token >= %(token)s OFFSET 0
        ) AS leases
    ) IS NOT TRUE
"""
_LOCK_ALWAYS, _LOCK_IF_HEALTHY = _LOCK.format("true"), _LOCK.format(_IS_HEALTHY)
_SAVE = f"""
    UPDATE ingest_destination SET {", ".join(f"{column} = %({column})s" for column in _CHANGING)} WHERE name = %(name)s
"""
_PACE = "SELECT id, next_slot FROM ingest_deliverypace WHERE destination = %(name)s ORDER BY next_slot DESC LIMIT 1"
_REPLACE_PACE = """
    WITH gone AS (DELETE FROM ingest_deliverypace WHERE id = %(id)s)
    INSERT INTO ingest_deliverypace (stream, destination, next_slot) VALUES (%(stream)s, %(name)s, %(next_slot)s)
"""


def lock(script: Script, policy: DestinationPolicy) -> Answer:
    return script.add(_LOCK_ALWAYS, {"name": policy.name})


def lock_if_healthy(script: Script, policy: DestinationPolicy, lowest_token: int) -> Answer:
    """If the destination has any trouble or a lease has run out, `NOW` is null, so that what follows does nothing."""
    return script.add(_LOCK_IF_HEALTHY, {"name": policy.name, "digest": policy.digest, "token": lowest_token})


class CircuitBreaker:
    """Holds the lock on the destination's row until the transaction ends. `save` writes what has changed."""

    def __init__(self, script: Script, policy: DestinationPolicy, locked: Answer | None = None) -> None:
        locked = locked or lock(script, policy)
        paces = script.add(_PACE, {"name": policy.name}).rows if policy.rate else []
        self._pace_pk: int | None = paces[0][0] if paces else None
        self._next_slot: datetime | None = paces[0][1] if paces else None
        [(now, token, *values)] = locked.rows
        self.script, self.policy = script, policy
        self.now: datetime = now
        # For this transaction's claim. It is higher than that of any earlier one.
        self.token: int = token
        self._found = dict(zip(_CHANGING, values, strict=True))
        self.row = Destination(name=policy.name, **self._found)

    def save(self) -> None:
        if (values := {column: getattr(self.row, column) for column in _CHANGING}) != self._found:
            self.script.add(_SAVE, values | {"name": self.policy.name})

    @property
    def is_probing(self) -> bool:
        return self.row.paused == Destination.Pause.AUTOMATIC

    def next_allowed_at(self) -> datetime | None:
        """None while an operator has paused it, or its active policy is not this process's."""
        row = self.row
        if row.paused == Destination.Pause.OPERATOR or row.digest != self.policy.digest:
            return None
        waits = (
            row.quiet_until,
            self._next_slot,
            row.probe_at if self.is_probing else None,
        )
        return max([self.now, *filter(None, waits)])

    def allowance(self) -> int:
        """How many requests may start now."""
        if self.next_allowed_at() != self.now:
            return 0
        if self.is_probing:
            return 1
        if not self.policy.rate:
            return self.policy.concurrency
        return rates.allowance(self.policy.rate, self._next_slot, self.now)

    def spend(self, requests: int) -> None:
        """Once in a transaction."""
        if self.policy.rate and requests:
            next_slot = rates.spend(self.policy.rate, self._next_slot, self.now, requests)
            names = {"stream": self.policy.stream, "name": self.policy.name}
            self.script.add(_REPLACE_PACE, names | {"id": self._pace_pk, "next_slot": next_slot})
        if self.is_probing:
            paused_for = self.now - (self.row.paused_at or self.now)
            self.row.probe_at = self.now + min(max(paused_for / 2, FIRST_PROBE), SLOWEST_PROBE)

    def observe(self, result: Result) -> None:
        row = self.row
        if result.outcome == Outcome.DELIVERED:
            row.failures_in_a_row = 0
            if self.is_probing:
                row.paused, row.paused_at, row.probe_at = "", None, None
        elif result.outcome == Outcome.RATE_LIMITED:
            wait = self.policy.retry.delay(1) if result.retry_after is None else result.retry_after
            row.quiet_until = max(row.quiet_until or self.now, self.now + max(wait, _SHORTEST_WAIT))
            row.quiet_since = self.now
        elif result.outcome != Outcome.VALIDATION_FAILED:
            self._count_failure(self.policy.pause_after)
        # One message that is rejected, however often it is redriven, says nothing of the destination.
        elif not self.policy.blames_message(result.status) and result.message.trigger != DeliveryTrigger.REDRIVE:
            self._count_failure(max(self.policy.pause_after, 2))

    def _count_failure(self, pause_after: int) -> None:
        row = self.row
        row.failures_in_a_row += 1
        if row.failures_in_a_row >= pause_after and not row.paused:
            row.paused, row.paused_at, row.probe_at = Destination.Pause.AUTOMATIC, self.now, self.now + FIRST_PROBE
