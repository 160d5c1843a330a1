"""A worker's loop: record the results that have come in, claim what may start, and wait for the next."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction

from ingest.db import sql, timers
from ingest.db.script import PlansDropped, Script, scripted
from ingest.destinations import circuit_breaker, claims, resends, results
from ingest.destinations.circuit_breaker import CircuitBreaker
from ingest.destinations.messages import BUDGET_BYTES, BUDGET_SECONDS, Message, Result
from ingest.destinations.transports.base import Transports
from ingest.streams import Configuration, Policy
from ingest.streams.config.destination import DestinationPolicy
from ingest.values.delivery import LEASE, DeliveryOutcome

# How often a busy worker looks for other destinations' work.
_POLL_SECONDS = 0.05
# A poll reads each queue from its start, which is slow under an old snapshot. It gets this share of a busy worker.
_POLL_SHARE, _SLOWEST_POLL_SECONDS = 0.03, 2.0
# How far past its room a claim looks. The first look is usually enough. A hot aggregate's backlog needs the long ones.
_LOOKS_AHEAD = (0, 50, 1000)
_RENEW_SECONDS = 4
# How long requests in flight may go on once the worker is asked to stop.
_GRACE_SECONDS = 8
# Answers that come this close together are recorded together.
_GATHER_SECONDS = 0.002
# The job ends when nothing is in flight or due within this time. The clock starts the next.
_LINGER_SECONDS = 0.5

_WORK = """
    SELECT name, CASE
        WHEN resend_from IS NOT NULL THEN now
        WHEN paused = 'automatic' THEN greatest(probe_at, quiet_until, next_slot)
        ELSE greatest(first.due_at, quiet_until, next_slot)
    END, first.due_at, now
    FROM ingest_destination, (SELECT {now} AS now) AS clock, LATERAL (SELECT {due_at} AS due_at OFFSET 0) AS first,
         LATERAL (SELECT max(next_slot) AS next_slot FROM ingest_deliverypace WHERE destination = name) AS pace
    WHERE name = ANY (%(names)s) AND paused <> 'operator' AND (first.due_at IS NOT NULL OR resend_from IS NOT NULL)
"""
_POLL = _WORK.format(now="clock_timestamp()", due_at=claims.FIRST_DUE)
# Any that is due will do, and the newest is found without passing those that have gone.
_LAST_DUE = """(
    SELECT due_at FROM ingest_delivery WHERE destination = name AND token IS NULL AND due_at <= now
    ORDER BY due_at DESC LIMIT 1
)"""
_NEXT_WORK = _WORK.format(now="%(now)s::timestamptz", due_at=f"coalesce({_LAST_DUE}, {claims.FIRST_DUE})")


def next_work(names: Iterable[str], now: datetime) -> dict[str, datetime]:
    """When each of these destinations next has something to send, or some past time if it has already."""
    return {name: at for name, at, *_ in _work(_NEXT_WORK, names, now)}


def _work(statement: str, names: Iterable[str], now: datetime | None = None) -> list[Any]:
    return sql.run(statement, {"names": names, "now": now}) if (names := list(names)) else []


def exchange(
    configuration: Configuration,
    name: str,
    answers: list[Result],
    claim: bool = True,
    cursor: claims.Cursor | None = None,
) -> list[Message]:
    """One commit both records results and claims what they have made room for."""
    destination, cursor = configuration.destinations[name], cursor or claims.Cursor()
    policy, began = configuration.streams[destination.stream], time.monotonic()
    claimed: list[Message] = []
    for look_ahead in _LOOKS_AHEAD:
        turn = (destination, policy, answers, cursor, look_ahead)
        breaker, made = (claim and _without_reading(*turn)) or _after_reading(*turn, claim)
        if made is None:
            break
        claimed += claims.messages_of(made, breaker, configuration.streams, cursor)
        is_spent = time.monotonic() - began > BUDGET_SECONDS or sum(len(one.body) for one in claimed) >= BUDGET_BYTES
        if is_spent or not made.stopped_short:
            break
        answers = []
    if breaker.row.resend_from is not None and claim:
        # Apart, because it locks rows in another order.
        with transaction.atomic():
            resends.resend_next_batch(breaker := CircuitBreaker(script := Script(), destination))
            breaker.save()
            script.send()
    return claimed


def _without_reading(
    destination: DestinationPolicy, policy: Policy, answers: list[Result], cursor: claims.Cursor, look_ahead: int
) -> tuple[CircuitBreaker, claims.Claim] | None:
    """One round trip, if all is well. Otherwise it changes nothing, and returns None."""
    if destination.rate or any(answer.outcome != DeliveryOutcome.DELIVERED for answer in answers):
        return None
    with suppress(PlansDropped):
        with scripted(trusts_plans=True) as script:
            locked = circuit_breaker.lock_if_healthy(script, destination, cursor.token)
            results.record_successes(script, destination.name, answers)
            made = claims.claim_due(script, destination, policy, cursor, look_ahead, destination.concurrency)
        [(now, *_)] = locked.rows
        if now is not None:
            return CircuitBreaker(script, destination, locked), made
    return None


def _after_reading(
    destination: DestinationPolicy,
    policy: Policy,
    answers: list[Result],
    cursor: claims.Cursor,
    look_ahead: int,
    claim: bool,
) -> tuple[CircuitBreaker, claims.Claim | None]:
    """One round trip to lock and read, and one to write, load and commit."""
    with scripted() as script:
        locked, answered = circuit_breaker.lock(script, destination), results.lock(script, answers)
        leases = claims.leases(script, destination.name, cursor)
        breaker = CircuitBreaker(script, destination, locked)
        recorded = results.record(breaker, answers, answered)
        leased = [lease for lease in leases.rows if lease[0] not in recorded]
        made = claims.claim(breaker, policy, leased, cursor, look_ahead) if claim else None
        breaker.save()
    return breaker, made


class Sender:
    def __init__(self, configuration: Configuration, stopping: Callable[[], bool] = lambda: False) -> None:
        self._configuration, self._stopping = configuration, stopping
        self._in_flight: dict[Future[Any], tuple[str, Message]] = {}
        self._renewed = time.monotonic()
        self._poll_at, self._is_busy = 0.0, False
        self._cursors: defaultdict[str, claims.Cursor] = defaultdict(claims.Cursor)

    def run(self) -> None:
        with Transports() as self._transports:
            while not self._stopping() and self._step():
                pass
            deadline = time.monotonic() + _GRACE_SECONDS
            while self._in_flight and time.monotonic() < deadline:
                for name, answers in self._collect(_POLL_SECONDS).items():
                    exchange(self._configuration, name, answers, False, self._cursors[name])
        # What was cut off is free for another worker at once.
        if cut_off := [message for _, message in self._in_flight.values()]:
            claims.renew(cut_off, timers.now(), timedelta())

    def _step(self) -> bool:
        """False when there is nothing left to wait for."""
        answered = self._collect(min(self._poll_at - time.monotonic(), _POLL_SECONDS))
        self._is_busy |= bool(answered)
        due: list[str] = []
        if time.monotonic() >= self._poll_at or not (answered or self._in_flight):
            began, waits = time.monotonic(), []
            for name, at, first_due, now in _work(_POLL, self._configuration.destinations):
                cursor = self._cursors[name]
                cursor.due_at, cursor.id = min(first_due or now, now), 0
                if at <= now:
                    due.append(name)
                else:
                    waits.append((at - now).total_seconds())
            if not (answered or self._in_flight or due or any(seconds < _LINGER_SECONDS for seconds in waits)):
                return False
            rest = min((time.monotonic() - began) / _POLL_SHARE, _SLOWEST_POLL_SECONDS) if self._is_busy else 0
            self._poll_at, self._is_busy = time.monotonic() + min([max(rest, _POLL_SECONDS), *waits]), False
        for name in {*answered, *due}:
            leased_until = time.monotonic() + LEASE.total_seconds()
            held = sum(len(message.body) for to, message in self._in_flight.values() if to == name)
            answers, cursor = answered.get(name, []), self._cursors[name]
            for message in exchange(self._configuration, name, answers, held < BUDGET_BYTES, cursor):
                # A worker that was frozen meanwhile has lost its lease, and later messages may have gone out.
                if time.monotonic() < leased_until:
                    sent = self._transports.send(self._configuration.destinations[name], message, leased_until)
                    self._in_flight[sent] = (name, message)
        return True

    def _collect(self, seconds: float) -> dict[str, list[Result]]:
        if self._in_flight and time.monotonic() - self._renewed > _RENEW_SECONDS:
            self._renewed = time.monotonic()
            claims.renew([message for _, message in self._in_flight.values()], timers.now())
        if not self._in_flight:
            time.sleep(max(seconds, 0))
        elif wait(self._in_flight, max(seconds, 0), FIRST_COMPLETED).done:
            wait(self._in_flight, _GATHER_SECONDS)
        answered: defaultdict[str, list[Result]] = defaultdict(list)
        for future in [future for future in self._in_flight if future.done()]:
            name, _ = self._in_flight.pop(future)
            answered[name] += filter(None, [future.result()])
        return answered
