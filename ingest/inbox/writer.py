"""Claims arrivals' keys in the inbox, and stores the new ones with their tasks, attempts, counts and `keys`.

It is one statement, also for several streams, so it costs one round trip and needs no transaction around it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from ingest.db import sql
from ingest.inbox import entries
from ingest.keys import index
from ingest.store import counts, erased
from ingest.streams import Policy
from ingest.streams.config.keys import Key
from ingest.streams.deaths import Death
from ingest.streams.headers import to_stored
from ingest.streams.reading import Reading
from ingest.values import exact_json, versions
from ingest.values.lifecycle import Came, Outcome, Reason, State, Trigger
from ingest.values.originals import Original


@dataclass(slots=True)
class Arrival:
    body: bytes
    # As JSON.
    headers: bytes
    event: Reading
    # The stored event that this is, or that it repeats.
    pk: int = 0
    is_new: bool = False
    reason: str = ""
    # If no id could be read: a digest of the headers that tell it from another event with the same body.
    marks: bytes = b""
    came: Came = Came.PUSHED
    # The count of the way in that it was pushed through. Empty otherwise, as that is no sign of life from the producer.
    source: str = counts.DIRECT
    # Its aggregate has been erased, so nothing that is made from its content may be stored.
    is_erased: bool = False
    # A request that holds no event. It is kept to be found, as a letter that is discarded already.
    is_discarded: bool = False
    # Of an item of `each`: its request's digest and, if it is invalid, its headers with no more than the stream reads.
    request: bytes = b""
    trimmed_headers: bytes = b""
    # Set only if the stream keeps it.
    original: Original | None = None
    # If it failed elsewhere. It then claims its id together with `marks`, which stand for one death.
    death: Death | None = None
    # Nothing on it rules out that it is a later death of a message that is stored.
    may_have_died_again: bool = False
    # The value of the header that a redrive adds, if it has that.
    redrive: str = ""


class Claim(NamedTuple):
    """To the inbox key of the arrival's id and this variant. Under an equal fingerprint, a taken key is a repeat."""

    policy: Policy
    arrival: Arrival
    variant: bytes
    fingerprint: bytes


_COLUMNS = (
    "stream text, external_id text, variant bytea, fingerprint bytea, aggregate_id text, epoch int8, version text,"
    "type text, deleted bool, occurred_at timestamptz, reason text, error text, size int4"
)
_ARRIVALS = sql.Rows("arrival", _COLUMNS)
# Most streams have no use for these columns, and their statement goes without.
_WITH_ORIGINALS = sql.Rows("arrival", f"{_COLUMNS}, trace text, died_at timestamptz")
_READ = "external_id, aggregate_id, epoch, version, type, deleted, occurred_at, error"
# Stands in for the reason of a letter that arrives discarded, and is the outcome of its attempt.
_DISCARDED = Outcome.DISCARDED
_UNKNOWN_ERASURES = f"""
    SELECT FROM unnest(%(arrival_stream)b::text[], %(arrival_aggregate_id)b::text[], %(arrival_reason)b::text[])
        AS wanted (stream, aggregate_id, reason)
    WHERE {erased.ANY} AND reason <> '{Reason.ERASED}' AND ({erased.OF_WANTED})
"""
_READ_UNDER = "(%(reading_digests)b::int8[])[array_position(%(streams)b::text[], stream)]"
_KEY = entries.IDEMPOTENCY_KEY.format(
    claim="met", role="CASE variant WHEN '' THEN 'owner' ELSE 'rival' END", occurred_at="occurred_at"
)
_IS_READ = f"reason IN ('', '{Reason.ID_CONFLICT}', '{Reason.DEAD_ON_ARRIVAL}')"
_KEY_VALUES = sql.Rows("key", "place int8, number int8, value text")
# OFFSET 0 keeps the join a full one. In order of event, the index on that only grows at its end.
_INDEXED = f""", indexed AS (
    {index.INSERT}
    SELECT stream, event_id, coalesce(occurred_at, %(now)s),
        (%(definitions)b::int8[])[number], (%(names)b::text[])[number], value
    FROM (
        SELECT stream, event_id, occurred_at, is_new, number, value FROM {_KEY_VALUES} FULL JOIN met USING (place)
        OFFSET 0
    ) AS found WHERE is_new AND value IS NOT NULL ORDER BY event_id
)"""
# Arrivals are numbered as they came. A full join is always hashed or merged, so one plan suits any number of them.
_WRITE = f"""
    WITH numbered AS MATERIALIZED (
        SELECT *, nextval('ingest_event_id_seq') AS event_id, row_number() OVER () - 1 AS place FROM {{arrivals}}
        WHERE NOT EXISTS ({_UNKNOWN_ERASURES})
    ), owner AS ({entries.CLAIM_NUMBERED}
    ), met AS MATERIALIZED (
        SELECT numbered.*, owner.event_id AS owner_id, numbered.event_id = owner.event_id AS is_new, owner.reuses,
            nullif(owner.fingerprint, numbered.fingerprint) AS rival
        FROM numbered FULL JOIN owner USING (stream, external_id, variant)
    ), payloads AS (
        INSERT INTO ingest_payload (event_id, stream, body, headers, original)
        SELECT * FROM (
            -- The bytes go round the steps above, each of which would copy them.
            SELECT unnest(ARRAY(SELECT CASE WHEN is_new THEN event_id END FROM met ORDER BY place)) AS event_id,
                unnest(%(arrival_stream)b::text[]), unnest(%(bodies)b::bytea[]), unnest(%(headers)b::json[]),
                {{original}}
        ) AS payload WHERE event_id IS NOT NULL
    ), events AS (
        INSERT INTO ingest_event (
            id, stream, received_at, size, {_READ}, reason, processed_at, fingerprint, idempotency_key, id_expires,
            state, died_at, came
        )
        SELECT event_id, stream, %(now)s, size, {_READ},
            replace(reason, '{_DISCARDED}', '{Reason.VALIDATION_FAILED}'), CASE WHEN reason <> '' THEN %(now)s END,
            CASE WHEN {_IS_READ} THEN fingerprint END,
            CASE WHEN {_IS_READ} THEN {_KEY} END,
            %(forgotten)s::timestamptz IS NOT NULL AND external_id <> '',
            CASE reason WHEN '' THEN '{State.PENDING}' WHEN '{Reason.ERASED}' THEN '{State.DISCARDED}'
            WHEN '{_DISCARDED}' THEN '{State.DISCARDED}' ELSE '{State.DEAD}' END,
            {{died_at}}, nullif(%(came)s::text, '{Came.PUSHED}')
        FROM met WHERE is_new RETURNING stream, id, aggregate_id, size, state, reason
    ), tasks AS (
        INSERT INTO ingest_task (stream, trigger, read_under, event_id, aggregate_id, size)
        SELECT stream, '{Trigger.FIRST}', {_READ_UNDER}, id, aggregate_id, size
        FROM events WHERE reason = '' ORDER BY id
    ), ended (stream, event_id, outcome, detail, trace) AS (
        SELECT stream, event_id, replace(reason, '{Reason.ERASED}', '{Outcome.DISCARDED}'), error, {{trace}}
        FROM met WHERE is_new AND reason <> ''
        UNION ALL SELECT stream, owner_id, '{Outcome.DUPLICATE}', '', '' FROM met WHERE NOT is_new AND rival IS NULL
    ), attempts AS (
        INSERT INTO ingest_attempt (at, trigger, stream, event_id, outcome, detail, trace)
        SELECT %(now)s, '{Trigger.FIRST}', * FROM ended WHERE event_id <> 0
    ), deltas AS (
        INSERT INTO ingest_counterdelta (stream, at, name, amount) SELECT stream, %(now)s, name, count(*) FROM (
            SELECT stream, '{counts.RECEIVED}' FROM met WHERE rival IS NULL
            UNION ALL SELECT unnest(%(streams)b::text[]), %(source)s::text WHERE %(source)s::text <> ''
            UNION ALL SELECT stream, '{counts.in_state("")}' || state FROM events
            UNION ALL SELECT stream, outcome FROM ended
        ) AS counted (stream, name) GROUP BY stream, name
    ), unindexed AS (
        INSERT INTO ingest_unindexedevent (stream, event_id) SELECT stream, id FROM events WHERE {index.IS_OUTDATED}
    ){{indexed}}
    SELECT place, owner_id, is_new, rival FROM met WHERE {sql.DURABLE}
"""


@cache
def _statement(has_originals: bool, has_keys: bool, *unset: str) -> str:
    """PostgreSQL plans a statement anew each time if a parameter's value would let it leave out a costly part."""
    indexed = _INDEXED if has_keys else ""
    if has_originals:
        original = "unnest(%(originals)b::bytea[])"
        statement = _WRITE.format(
            arrivals=_WITH_ORIGINALS, original=original, trace="trace", died_at="died_at", indexed=indexed
        )
    else:
        statement = _WRITE.format(
            arrivals=_ARRIVALS, original="NULL::bytea", trace="''", died_at="NULL::timestamptz", indexed=indexed
        )
    for name in unset:
        statement = statement.replace(f"%({name})s", "NULL")
    return statement


def id_conflict_error(event_id: str) -> str:
    return f"The id {exact_json.quote(event_id)} already belongs to an event with other content."


def kind(policy: Policy) -> Hashable:
    """The claims of one `write` must agree in this."""
    return policy.keeps_originals, entries.rules(policy)


def write(claims: Sequence[Claim], now: datetime) -> list[tuple[Claim, bytes]] | None:
    """Tell each arrival which event it is. Returns the claims that lost to other content, with its fingerprint.

    If an arrival's aggregate has been erased and it does not know yet, nothing is stored, and None comes back.
    """
    arrivals, policy = [claim.arrival for claim in claims], claims[0].policy
    policies = {claim.policy.name: claim.policy for claim in claims}.values()
    if policy.keeps_originals:
        rows = _WITH_ORIGINALS([_row(*claim) + _death(claim.arrival) for claim in claims])
        originals = [one.original.encode() if one.original and not one.is_erased else None for one in arrivals]
        rows["originals"] = sql.Array("bytea", originals)
    else:
        rows = _ARRIVALS([_row(*claim) for claim in claims])
    if has_keys := any(one.event.keys for one in arrivals):
        rows |= _key_params(arrivals)
    # Events of one request share their headers.
    headers = {sent: to_stored(sent) for sent in {one.headers for one in arrivals}}
    params = entries.params(policy, now) | index.params(policies)
    params |= {
        "bodies": sql.Array("bytea", [b"" if one.is_erased else one.body for one in arrivals]),
        "headers": sql.Array("json", [b"{}" if one.is_erased else headers[one.headers] for one in arrivals]),
        "reading_digests": sql.Array("int8", [one.reading_digest for one in policies]),
        "source": arrivals[0].source,
        "came": arrivals[0].came.value,
    }
    unset = (name for name in ("forgotten", "period", "counts_uses") if not params[name])
    statement = _statement(policy.keeps_originals, has_keys, *unset)
    if not (met := sql.run(statement, params | rows, keep_plan=True)):
        return None
    for place, owner_pk, is_new, _ in met:
        arrival = arrivals[place]
        arrival.pk, arrival.is_new = owner_pk, is_new
    return [(claims[place], rival) for place, _, _, rival in sorted(row for row in met if row[3] is not None)]


def _row(policy: Policy, arrival: Arrival, variant: bytes, fingerprint: bytes) -> tuple[Any, ...]:
    event, size, reason, error = arrival.event, len(arrival.body), "", ""
    if arrival.is_erased:
        event, size = Reading(id=event.id, aggregate_id=event.aggregate_id), 0
        reason, error = Reason.ERASED, erased.ERROR
    elif event.error:
        reason, error = _DISCARDED if arrival.is_discarded else Reason.VALIDATION_FAILED, event.error
    elif arrival.death:
        reason, error = Reason.DEAD_ON_ARRIVAL, arrival.death.error
    elif variant:
        reason, error = Reason.ID_CONFLICT, id_conflict_error(event.id)
    arrival.reason = reason
    return (
        *(policy.name, event.id, variant, fingerprint, event.aggregate_id, event.epoch, versions.encode(event.version)),
        *(event.type, event.deleted, event.occurred_at, reason, error, size),
    )


def _key_params(arrivals: Sequence[Arrival]) -> dict[str, Any]:
    numbers: dict[Key, int] = {}
    rows = [
        (place, numbers.setdefault(key, len(numbers) + 1), value)
        for place, arrival in enumerate(arrivals)
        if not arrival.is_erased
        for key, value in arrival.event.keys
    ]
    return _KEY_VALUES(rows) | {
        "definitions": sql.Array("int8", [key.digest for key in numbers]),
        "names": sql.Array("text", [key.name for key in numbers]),
    }


def _death(arrival: Arrival) -> tuple[str, datetime | None]:
    return (arrival.death.trace, arrival.death.died_at) if arrival.death and not arrival.is_erased else ("", None)
