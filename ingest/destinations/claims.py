"""Picks the deliveries that may start now. The caller holds the destination's lock.

A delivery behind another of its aggregate is asleep: it has no due time, so claims do not see it. Each result
wakes the next. Apply leaves the first of each aggregate in its batch due, and a claim puts that one to sleep if
need be. Claims and results both hold the lock, so no wake-up is lost.

A result wakes the first sleeper after the id in its `follows`, so a claim puts none to sleep before that id. A lease
that ends with no result has woken nobody, so its `follows` becomes 0, and stays so until it has one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from ingest.db import sql
from ingest.db.script import Answer, Script
from ingest.destinations import messages
from ingest.destinations.circuit_breaker import NOW, TOKEN, CircuitBreaker
from ingest.destinations.messages import Message
from ingest.store import counts
from ingest.streams import Policy
from ingest.streams.config.destination import DestinationPolicy
from ingest.values.delivery import LEASE, DeliveryOutcome, DeliveryTrigger

# For a query on ingest_destination: when a delivery is next due, or a lease next runs out. Each has its own index.
FIRST_DUE = """least(
    (SELECT min(due_at) FROM ingest_delivery WHERE destination = name AND token IS NULL),
    (SELECT min(due_at) FROM ingest_delivery WHERE destination = name AND token IS NOT NULL)
)"""

_UNFINISHED = "state IN ('pending', 'retrying', 'dead')"
_IN_FLIGHT = """
    SELECT id, aggregate_id, follows, due_at, token FROM ingest_delivery
    WHERE destination = %(name)s AND token >= %(lowest)s
"""
_CANDIDATE = f"""
    SELECT id, aggregate_id, follows, due_at, %(ordered)s AND aggregate_id <> '' AND (
        SELECT true FROM ingest_delivery
        WHERE destination = d.destination AND aggregate_id = d.aggregate_id AND id > coalesce(d.follows, 0)
          AND id < d.id AND {_UNFINISHED} AND NOT given_up
        ORDER BY destination, aggregate_id, id LIMIT 1
    ) IS NOT NULL AS is_behind
    FROM ingest_delivery AS d WHERE destination = %(name)s AND token IS NULL
"""
# A row that apply has locked is a state delivery that is changing. The next claim gets it.
_DUE = f"""
    {_CANDIDATE} AND (due_at, id) >= (%(due_at)s, %(id)s) AND due_at <= {NOW}
    ORDER BY due_at, id LIMIT (SELECT room + %(look_ahead)s FROM flying) FOR UPDATE SKIP LOCKED
"""
_NEXT_AGGREGATES = f"""
    {_CANDIDATE} AND {_UNFINISHED} AND aggregate_id >= %(start)s AND due_at IS NOT NULL
    -- Events with no aggregate share the empty id, so the one tried longest ago goes first.
    ORDER BY aggregate_id, processed_at NULLS FIRST, id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
"""
_NEWEST = f"""
    {_CANDIDATE} AND state = 'pending' AND owed_at > %(paused_at)s AND due_at IS NOT NULL
    ORDER BY owed_at DESC, id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
"""
_CHOSEN = f"{_CANDIDATE} AND id = ANY (%(ids)b::int8[]) ORDER BY array_position(%(ids)b::int8[], id)"
# Leases the first free candidate of each aggregate while there is room, and puts those that must wait to sleep.
_TAKE = f"""
    WITH lease AS ({_IN_FLIGHT}), flying AS (
        SELECT greatest(least(%(allowance)s, %(concurrency)s - count(*)), 0) AS room,
               coalesce(min(token), {TOKEN}) AS lowest
        FROM lease
    ), candidate AS (
        SELECT *, row_number() OVER () AS place FROM ({{candidates}}) AS found
    ), taken AS (
        SELECT id, aggregate_id, follows FROM (
            SELECT *, row_number() OVER (PARTITION BY aggregate_id ORDER BY place) AS turn FROM candidate
            WHERE NOT is_behind AND aggregate_id NOT IN (SELECT aggregate_id FROM lease WHERE aggregate_id <> '')
        ) AS free WHERE turn = 1 OR aggregate_id = '' ORDER BY place LIMIT (SELECT room FROM flying)
    ), leased AS (
        UPDATE ingest_delivery SET due_at = {NOW} + %(lease)s::interval, token = {TOKEN}
        WHERE id = ANY (ARRAY(SELECT id FROM taken))
    ), asleep AS (
        UPDATE ingest_delivery SET due_at = NULL WHERE id = ANY (ARRAY(
            SELECT id FROM candidate WHERE id NOT IN (SELECT id FROM taken) AND aggregate_id <> '' AND (
                is_behind OR EXISTS (
                    SELECT FROM (
                        SELECT aggregate_id, follows FROM lease UNION ALL SELECT aggregate_id, follows FROM taken
                    ) AS ahead WHERE aggregate_id = candidate.aggregate_id AND coalesce(follows, 0) < candidate.id
                )
            )
        ))
    )
    SELECT due_at, id, id IN (SELECT id FROM taken), room, lowest FROM candidate, flying ORDER BY place
"""
_TAKE_DUE, _TAKE_CHOSEN = _TAKE.format(candidates=_DUE), _TAKE.format(candidates=_CHOSEN)
_CLAIMED = messages.CLAIMED.format(token=TOKEN)
_GIVE_BACK = """
    UPDATE ingest_delivery SET due_at = %(now)s, token = NULL, follows = 0 WHERE id = ANY (ARRAY(
        SELECT id FROM ingest_delivery WHERE id = ANY (%(ids)b::int8[]) AND token = %(token)s ORDER BY id FOR UPDATE
    ))
"""
_RELEASE = f"""
    WITH lost AS (
        UPDATE ingest_delivery SET token = NULL, follows = 0 WHERE id = ANY (ARRAY(
            SELECT id FROM ingest_delivery
            WHERE id = ANY (%(ids)b::int8[]) AND due_at <= %(now)s FOR UPDATE SKIP LOCKED
        )) RETURNING id, stream, destination, revision, trigger
    )
    INSERT INTO ingest_deliveryattempt (delivery_id, stream, destination, revision, trigger, outcome, at, detail)
    SELECT *, '{DeliveryOutcome.TIMEOUT}', %(now)s,
           'The worker was lost before it recorded an answer. This costs no retry.'
    FROM lost RETURNING 1
"""
_ORIGINS = sql.Rows("seen", "id int8, origin json")
_KEEP_ORIGINS = f"""
    UPDATE ingest_delivery AS d SET origin = seen.origin FROM {_ORIGINS}
    WHERE d.id = seen.id AND d.id = ANY (ARRAY(
        SELECT id FROM ingest_delivery WHERE id = ANY (%(seen_id)b::int8[]) AND token = %(token)s ORDER BY id FOR UPDATE
    ))
"""
_HELD = sql.Rows("held", "id int8, token int8")
_RENEW = f"""
    UPDATE ingest_delivery SET due_at = %(until)s WHERE id = ANY (ARRAY(
        SELECT d.id FROM ingest_delivery AS d JOIN {_HELD} ON d.id = held.id AND d.token = held.token
        WHERE d.id = ANY (%(held_id)b::int8[]) AND due_at > %(now)s FOR UPDATE OF d SKIP LOCKED
    ))
"""
# For a lateral join with `finished`.
NEXT_ASLEEP = f"""
    SELECT id FROM ingest_delivery
    WHERE destination = %(name)s AND aggregate_id = finished.aggregate_id AND finished.aggregate_id <> ''
      AND id > coalesce(finished.follows, 0) AND {_UNFINISHED} AND state <> 'dead' AND due_at IS NULL
    ORDER BY destination, aggregate_id, id LIMIT 1
"""
_WAKE_NEXT = f"""
    UPDATE ingest_delivery SET due_at = %(now)s WHERE id = ANY (ARRAY(
        SELECT next.id FROM (SELECT unnest(%(aggregate_ids)b::text[]) AS aggregate_id, 0 AS follows) AS finished,
        LATERAL ({NEXT_ASLEEP}) AS next
    ))
"""


@dataclass
class Cursor:
    """Where one worker's claims for one destination begin to read the indexes.

    While any client holds an old snapshot, PostgreSQL keeps an entry for each delivery that has gone, and a scan from
    the start would step over them all.
    """

    # No lease has a lower one. That is exact, since tokens rise and are given out under the destination's lock.
    token: int = 0
    # The first in the queue at the last claim. One can commit late with an earlier time, so each poll sets this back.
    due_at: datetime = datetime(1970, 1, 1, tzinfo=UTC)
    id: int = 0


class Claim(NamedTuple):
    """Its answers come with the commit."""

    trigger: str
    look_ahead: int
    candidates: Answer
    contents: Answer

    @property
    def taken(self) -> list[int]:
        return [pk for _, pk, is_taken, *_ in self.candidates.rows if is_taken]

    @property
    def stopped_short(self) -> bool:
        """Whether a longer look might fill the room that is left."""
        if self.trigger or not (rows := self.candidates.rows):
            return False
        room: int = rows[0][3]
        return len(self.taken) < room and len(rows) == room + self.look_ahead


def leases(script: Script, name: str, cursor: Cursor) -> Answer:
    return script.add(_IN_FLIGHT, {"name": name, "lowest": cursor.token})


def claim(breaker: CircuitBreaker, policy: Policy, leased: list[Any], cursor: Cursor, look_ahead: int) -> Claim | None:
    """`leased` has the rows of `leases` that have no result yet."""
    script, destination = breaker.script, breaker.policy
    cursor.token = min([breaker.token, *(token for *_, token in leased)])
    if not (allowance := breaker.allowance()) or _release_expired(breaker, leased) >= destination.concurrency:
        return None
    if breaker.is_probing:
        params = _params(destination, policy, cursor, allowance)
        ids = sql.Array("int8", [pk for pk, *_ in _probe_candidates(breaker, params)])
        made = Claim(
            DeliveryTrigger.PROBE, 0, script.add(_TAKE_CHOSEN, params | {"ids": ids}), script.add(_CLAIMED, params)
        )
    else:
        made = claim_due(script, destination, policy, cursor, look_ahead, allowance)
    # Counting them before the commit costs a round trip.
    if destination.rate or breaker.is_probing:
        breaker.spend(len(made.contents.rows))
    return made


def claim_due(
    script: Script, destination: DestinationPolicy, policy: Policy, cursor: Cursor, look_ahead: int, allowance: int
) -> Claim:
    params = _params(destination, policy, cursor, allowance)
    candidates = script.add(_TAKE_DUE, params | {"look_ahead": look_ahead, "due_at": cursor.due_at, "id": cursor.id})
    return Claim("", look_ahead, candidates, script.add(_CLAIMED, params))


def _params(destination: DestinationPolicy, policy: Policy, cursor: Cursor, allowance: int) -> dict[str, Any]:
    return {
        "name": destination.name,
        "ordered": destination.keeps_order(policy),
        "concurrency": destination.concurrency,
        "allowance": min(allowance, destination.concurrency),
        "lowest": cursor.token,
        "lease": LEASE,
        "bytes": messages.BUDGET_BYTES,
    }


def messages_of(made: Claim, breaker: CircuitBreaker, policies: Mapping[str, Policy], cursor: Cursor) -> list[Message]:
    """Once the claim is committed, so that no upcaster runs while the destination is locked."""
    if made.candidates.rows and not made.trigger:
        cursor.due_at, cursor.id, *_, cursor.token = made.candidates.rows[0]
    params = {"token": breaker.token, "now": breaker.now}
    built = messages.build(policies, made.contents.rows, breaker.token, made.trigger)
    if unbuilt := set(made.taken) - {message.delivery_pk for message in built}:
        # No lease after all: they are due again at once.
        sql.run(_GIVE_BACK, params | {"ids": sql.Array("int8", sorted(unbuilt))})
    if origins := [(message.delivery_pk, message.new_origin) for message in built if message.new_origin]:
        sql.run(_KEEP_ORIGINS, params | _ORIGINS(origins))
    return built


def _release_expired(breaker: CircuitBreaker, leased: list[Any]) -> int:
    """Those whose lease has run out become due again. Returns how many others there are."""
    script, name, now = breaker.script, breaker.policy.name, breaker.now
    expired = sql.Array("int8", [pk for pk, *_, until, _ in leased if until <= now])
    if expired.values and (lost := len(script.add(_RELEASE, {"ids": expired, "now": now}).rows)):
        deltas = counts.deltas({breaker.policy.stream: {counts.at(DeliveryOutcome.TIMEOUT, name): lost}})
        script.add(counts.APPEND, {"now": now} | deltas)
    return len(leased) - len(expired.values)


def _probe_candidates(breaker: CircuitBreaker, params: dict[str, Any]) -> list[Any]:
    """Each probe takes another aggregate, so that one bad message cannot keep a destination paused."""
    script, params = breaker.script, params | {"limit": 100, "paused_at": breaker.row.paused_at}
    # Every other one takes the newest message, so that a backlog of bad ones cannot either.
    if breaker.row.failures_in_a_row % 2 and _first_free(found := script.add(_NEWEST, params).rows) is not None:
        return found
    for start in (breaker.row.probed_aggregate + "\x01", ""):
        found = script.add(_NEXT_AGGREGATES, params | {"start": start}).rows
        if (aggregate_id := _first_free(found)) is not None:
            breaker.row.probed_aggregate = aggregate_id
            break
    return found


def _first_free(candidates: list[Any]) -> str | None:
    return next((aggregate_id for _, aggregate_id, *_, is_behind in candidates if not is_behind), None)


def renew(held: Sequence[Message], now: datetime, term: timedelta = LEASE) -> None:
    sql.run(_RENEW, {"now": now, "until": now + term} | _HELD([(one.delivery_pk, one.token) for one in held]))


def wake_next(destination: str, aggregate_ids: set[str], now: datetime) -> None:
    sql.run(_WAKE_NEXT, {"name": destination, "now": now, "aggregate_ids": sql.Array("text", list(aggregate_ids))})
