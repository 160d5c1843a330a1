"""The database's clock, and the repair of stored timers that were set while a clock ran ahead."""

import logging
from datetime import datetime, timedelta
from itertools import compress
from typing import NamedTuple

from django.utils import timezone

from ingest.db import sql
from ingest.streams import configuration
from ingest.streams.config.tables import Retry
from ingest.values.delivery import LEASE, SLOWEST_PROBE

logger = logging.getLogger(__name__)

# Never before the database's time: this process may be behind, or may have been frozen since it read its clock.
_NOW = "greatest(%(now)s, statement_timestamp())"
# Clocks may differ by this much without anything being wrong.
_SOON = f"{_NOW} + '2s'"
_LONGEST = {"lease": LEASE, "probe": SLOWEST_PROBE, "retry": Retry().cap}


class _Correction(NamedTuple):
    found: str
    update: str


def _update(table: str, change: str, where: str, key: str = "id") -> _Correction:
    found = f"SELECT {key} FROM ingest_{table} WHERE {where} LIMIT 10000"
    locked = f"{key} = ANY (ARRAY({found} FOR UPDATE SKIP LOCKED))"
    return _Correction(found, f"UPDATE ingest_{table} SET {change} WHERE {locked} RETURNING 1")


def _restart(table: str, timer: str, set_at: str, where: str, key: str = "id") -> _Correction:
    """A wait that began later than now begins again, and keeps its length."""
    change = f"{timer} = {_NOW} + ({timer} - {set_at}), {set_at} = {_NOW}"
    return _update(table, change, f"{where} AND {set_at} > {_SOON}", key)


def _cut(table: str, timer: str, longest: str = "'0s'", where: str = "true", key: str = "id") -> _Correction:
    """A time that is further off than its kind can ever be becomes now."""
    return _update(table, f"{timer} = {_NOW}", f"{where} AND {timer} > {_SOON} + {longest}", key)


def _pace(amount: int, rate: str = "rate") -> str:
    return f"make_interval(secs => coalesce({amount} / {rate}, 0))"


# Naming the destinations lets the indexes on (destination, time) be used.
_EACH = "destination = ANY (ARRAY(SELECT name FROM ingest_destination))"
_RATE = "(SELECT (policy ->> 'rate')::float8 FROM ingest_destination WHERE name = destination)"
_BY_THE_DATABASE = (
    _cut("delivery", "due_at", where=f"{_EACH} AND token IS NULL AND state = 'pending'"),
    _restart("delivery", "due_at", "processed_at", f"{_EACH} AND token IS NULL AND due_at > {_SOON}"),
    # Its worker may still be there, so a lease gets one more term.
    _update("delivery", f"due_at = {_NOW} + %(lease)s", f"token IS NOT NULL AND due_at - %(lease)s > {_SOON}"),
    _restart("destination", "quiet_until", "quiet_since", "quiet_until IS NOT NULL", key="name"),
    _cut("destination", "paused_at", key="name"),
    _cut("destination", "probe_at", "%(probe)s", key="name"),
    _cut("deliverypace", "next_slot", _pace(1, _RATE), f"{_EACH} AND next_slot > {_SOON}"),
)
_BY_THE_HOST = (
    _cut("delivery", "owed_at", where=f"{_EACH} AND state IN ('pending', 'retrying')"),
    _restart("event", "retry_at", "processed_at", f"state = 'retrying' AND retry_at > {_SOON}"),
    _restart("gap", "clock_started_at", "opened_at", "closed_at IS NULL"),
    *(_cut("operation", timer, _pace(1), "due_at IS NOT NULL") for timer in ("due_at", "next_slot")),
    # A step takes all the events of one version, however few the rate allows.
    *(_cut("replay", timer, _pace(10), "due_at IS NOT NULL") for timer in ("due_at", "next_slot")),
    _cut("notification", "due_at", "%(retry)s"),
    # People are told of an alert once it has lasted a little.
    _cut("alert", "opened_at", where="closed_at IS NULL"),
    *(_cut("incident", time, where="ended_at IS NULL") for time in ("began_at", "opened_at", "last_trouble_at")),
    _cut("announcement", "clear_since"),
    _cut("announcement", "told_at"),
    _cut("heartbeat", "at"),
    _cut("importhold", "last_batch_at", key="stream"),
    # When a sender was last refused, and when it last got in.
    _cut("refusal", "last_at", where=f"hour > {_NOW} - interval '1 hour'", key="ctid"),
    _cut("total", "changed_at", where="starts_with(name, 'source:')", key="ctid"),
)
_FETCHING = "stream = ANY (ARRAY(SELECT stream FROM ingest_fetchpace))"
_LAST_TRY = "(SELECT max(at) FROM ingest_fetchtry WHERE stream = ingest_fetchpace.stream)"
_LAST_POLL = """(
    SELECT started_at FROM ingest_check WHERE stream = ingest_headspoll.stream AND kind = 'heads'
    ORDER BY id DESC LIMIT 1
)"""
_OF_LONG_WORK = (
    _cut("stream", "prune_at", "%(sweep)s", key="name"),
    _cut("fetchpace", "next_slot", "%(slot)s", key="stream"),
    _cut("fetchpace", "probe_at", "%(call)s", key="stream"),
    _update(
        "fetchpace",
        "leases = '{}'",
        f"EXISTS (SELECT FROM jsonb_each_text(leases) WHERE to_timestamp(value::float8) > {_SOON} + %(call)s)",
        key="stream",
    ),
    # A `Retry-After` may be of any length, so only the try that brought it shows that a clock ran ahead.
    _update(
        "fetchpace",
        f"quiet_until = {_NOW} + (quiet_until - {_LAST_TRY})",
        f"quiet_until > {_SOON} AND {_LAST_TRY} > {_SOON}",
        key="stream",
    ),
    _cut("fetchtry", "at", where=_FETCHING),
    # The wait doubles with each failure, up to an hour.
    _cut(
        "gap",
        "fetch_at",
        "make_interval(secs => least(2 ^ least(fetch_failures, 12), 3600))",
        f"{_FETCHING} AND closed_at IS NULL AND fetch_at > {_SOON} + %(call)s",
    ),
    # Nobody knows when the clock began to run ahead, so all of the history is read again.
    _update(
        "catchupprogress",
        f"since = least(since, {_NOW}), read_to = least(since, {_NOW}), run = NULL",
        f"read_to > {_SOON}",
        key="stream",
    ),
    # An earlier loss may lie behind this one, but only in what has been read.
    _update("catchupprogress", "lost_to = read_to", f"lost_to > {_SOON}", key="stream"),
    # If that cuts a `Retry-After` short, the sender gives another.
    _update(
        "catchupprogress",
        ", ".join(f"{timer} = least({timer}, {_NOW})" for timer in ("due_at", "ties_due_at", "quiet_until"))
        + f", ended_at = CASE WHEN ended_at > {_NOW} THEN {_NOW} ELSE ended_at END",
        f"""ended_at > {_SOON} OR due_at > {_SOON} + %(history)s OR ties_due_at > {_SOON} + '1min'
            OR run IS NOT NULL AND failures = 0 AND due_at > {_SOON}""",
        key="stream",
    ),
    _cut("headspoll", "succeeded_at", key="stream"),
    _cut("headspoll", "not_before", "%(call)s", f"(failures = 0 OR {_LAST_POLL} > {_SOON})", key="stream"),
)


def now() -> datetime:
    """The one clock that all hosts share."""
    [(moment,)] = sql.run("SELECT clock_timestamp()", keep_plan=True)
    assert isinstance(moment, datetime)
    return moment


def correct() -> None:
    """Without this, work would stand still for as long as a clock was set back."""
    corrected = _apply(_BY_THE_DATABASE, now()) + _apply(_BY_THE_HOST + _OF_LONG_WORK, timezone.now())
    if corrected:
        logger.warning("%d timers were set by a clock that ran ahead, and have been corrected.", corrected)


def _apply(corrections: tuple[_Correction, ...], moment: datetime) -> int:
    """One read shows which are needed, and nearly always that is none."""
    params = _LONGEST | _longest_of_streams() | {"now": moment}
    [needed] = sql.run("SELECT " + ", ".join(f"cardinality(ARRAY({one.found}))" for one in corrections), params)
    return sum(len(sql.run(one.update, params)) for one in compress(corrections, needed))


def _longest_of_streams() -> dict[str, timedelta]:
    """Between two sweeps of retention, fetches or runs of catch-up, and of the lease on a call to a producer."""
    policies, none = configuration().streams.values(), timedelta()
    spans = [span for policy in policies for span in (policy.keep_for, policy.dedupe_for) if span]
    calls = [call.timeout for policy in policies for call in (policy.fetch, policy.heads) if call]
    return {
        "sweep": min(max(spans, default=none), timedelta(hours=1)),
        "slot": max((timedelta(seconds=1 / policy.fetch.rate) for policy in policies if policy.fetch), default=none),
        "history": max((policy.catch_up.every for policy in policies if policy.catch_up), default=timedelta(days=1)),
        "call": max(calls, default=none) + timedelta(minutes=1),
    }
