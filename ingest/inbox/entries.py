"""The inbox decides, under concurrency, which of several equal things came first."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ingest.db import sql
from ingest.streams import Policy

# An erased event's entry has no digest of its content. Its fingerprint is empty, and this is its variant if it has one.
ERASED_VARIANT = b"erased"


class Key(NamedTuple):
    external_id: str
    variant: bytes = b""


class Entry(NamedTuple):
    event_pk: int
    fingerprint: bytes


class Owner(NamedTuple):
    event_pk: int
    fingerprint: bytes
    received_at: datetime


_IS_FREE = (
    "entry.received_at <= %(forgotten)s::timestamptz AND entry.variant = '' OR entry.event_id = excluded.event_id"
)
# Gives each key in the table `numbered` to its lowest event, unless it has an owner, and returns the owners.
# It goes in order of key, or crossing batches would deadlock. A row that stays is written too: that returns it even
# if it was committed after the statement began.
CLAIM_NUMBERED = f"""
    INSERT INTO ingest_inboxentry AS entry (stream, received_at, external_id, variant, fingerprint, event_id)
    SELECT DISTINCT ON (3, 4) %(stream)s, %(now)s, external_id COLLATE "C", variant, fingerprint, event_id
    FROM numbered ORDER BY 3, 4, event_id
    ON CONFLICT (stream, external_id, variant) DO UPDATE
    SET (received_at, fingerprint, event_id, aggregate_id, reuses) = (
        SELECT at, fingerprint, event_id, aggregate_id, reuses FROM (VALUES
            (true, excluded.received_at, excluded.fingerprint, excluded.event_id, NULL,
                entry.reuses + (entry.event_id <> excluded.event_id)::int),
            (false, entry.received_at, entry.fingerprint, entry.event_id, entry.aggregate_id, entry.reuses)
        ) AS either (is_free, at, fingerprint, event_id, aggregate_id, reuses) WHERE is_free = (({_IS_FREE}) IS TRUE)
    )
    RETURNING external_id, variant, event_id, fingerprint, reuses
"""
# Where `keep_for` deletes entries, nothing counts an id's uses. They are at least `dedupe_for` apart, so each falls in
# another period of that length. Periods begin just before the event occurred, which keeps early repeats in the first.
_OCCURRED = "coalesce(floor(extract(epoch FROM {occurred_at}) * 1000)::int8, 0)"
_PERIOD = f"""
    %(period)s::int8 || ' ' || {_OCCURRED} || ' '
    || floor((extract(epoch FROM %(now)s::timestamptz) * 1000 - {_OCCURRED}) / %(period)s::int8 + 0.1)::int8
"""
# An event's idempotency key. It has no row id and no time of arrival in it, so a restored database makes the same one.
IDEMPOTENCY_KEY = f"""substr(sha256({{claim}}.fingerprint || convert_to(
    {{role}} || ' ' || coalesce({_PERIOD}, reuses::text) || ':' || {{claim}}.external_id, 'UTF8'
)), 1, 16)"""
_CLAIMS = sql.Rows("claim", "external_id text, variant bytea, fingerprint bytea, event_id int8")
_LATE_KEY = IDEMPOTENCY_KEY.format(
    claim="numbered",
    role="CASE owner.event_id WHEN event.id THEN 'owner' ELSE 'rival ' || event.id END",
    occurred_at="event.occurred_at",
)
# An invalid event gets its key when it becomes valid, and an edit's copy when it takes an id. A valid letter of
# format 1 has none either, and that stays so, as for any event that a receiver may know by its pk.
_CLAIM = f"""
    WITH numbered AS (SELECT * FROM {_CLAIMS}), owner AS ({CLAIM_NUMBERED}), keys AS (
        UPDATE ingest_event AS event SET idempotency_key = {_LATE_KEY}
        FROM numbered JOIN owner USING (external_id, variant)
        WHERE event.id = ANY (%(claim_event_id)b::int8[]) AND event.id = numbered.event_id AND variant = ''
          AND event.idempotency_key IS NULL AND (event.fingerprint IS NULL OR event.state = 'pending')
          AND NOT EXISTS (SELECT FROM ingest_delivery WHERE event_id = event.id AND NOT sends_state)
    )
    SELECT external_id, variant, event_id, fingerprint FROM owner
"""
_KEYS = sql.Rows("wanted", "external_id text, variant bytea")
_OWNERS = f"""
    SELECT wanted.external_id, wanted.variant, event_id, fingerprint, received_at FROM {_KEYS}, LATERAL (
        SELECT event_id, fingerprint, received_at FROM ingest_inboxentry
        WHERE stream = %(stream)s AND external_id = wanted.external_id AND variant = wanted.variant LIMIT 1
    ) AS entry
"""
_OF_EVENTS = "event_id = ANY (%(pks)b::int8[])"
_ERASE = """
    WITH found AS (
        SELECT external_id, variant FROM ingest_inboxentry
        WHERE stream = %(stream)s AND (aggregate_id = ANY (%(aggregates)b::text[]) OR {of_events})
          AND variant <> %(erased)s AND (variant <> '' OR fingerprint <> '')
        ORDER BY external_id, variant FOR UPDATE
    ), owners AS (
        UPDATE ingest_inboxentry SET fingerprint = ''
        WHERE stream = %(stream)s AND (external_id, variant) IN (SELECT * FROM found WHERE variant = '')
    ), others AS (
        DELETE FROM ingest_inboxentry
        WHERE stream = %(stream)s AND (external_id, variant) IN (SELECT * FROM found WHERE variant <> '')
        RETURNING external_id, event_id, received_at
    )
    INSERT INTO ingest_inboxentry (stream, variant, fingerprint, external_id, event_id, received_at)
    SELECT %(stream)s, %(erased)s, '', * FROM others ORDER BY external_id, event_id ON CONFLICT DO NOTHING
"""
_ERASE_BY_ID = _ERASE.format(of_events=f"external_id = ANY (%(ids)b::text[]) AND {_OF_EVENTS}")
_ERASE_BY_SCAN = _ERASE.format(of_events=_OF_EVENTS)


def params(policy: Policy, now: datetime) -> dict[str, object]:
    """Those of `CLAIM_NUMBERED` and `IDEMPOTENCY_KEY`."""
    window = policy.dedupe_for
    period = max(1, window // timedelta(milliseconds=1)) if window and policy.keep_for else None
    return {"stream": policy.name, "now": now, "forgotten": now - window if window else None, "period": period}


def claim(policy: Policy, claims: Sequence[tuple[Key, bytes, int]], now: datetime) -> dict[Key, Entry]:
    """For events that are stored already: (key, fingerprint, event pk). Gives each key's owner."""
    rows = [(*key, fingerprint, pk) for key, fingerprint, pk in claims]
    owned = sql.run(_CLAIM, params(policy, now) | _CLAIMS(rows)) if rows else []
    return {Key(id, variant): Entry(pk, fingerprint) for id, variant, pk, fingerprint in owned}


def owners(stream: str, keys: Collection[Key]) -> dict[Key, Owner]:
    """Also those that `dedupe_for` has forgotten."""
    rows = sql.run(_OWNERS, {"stream": stream} | _KEYS(list(keys))) if keys else []
    return {Key(id, variant): Owner(*owner) for id, variant, *owner in rows}


def erase(stream: str, aggregate_ids: Collection[str], ids: Mapping[int, str], ids_may_have_changed: bool) -> None:
    """Keep only the ids of these events, given by pk, and of the aggregates' events that `keep_for` has removed."""
    params = {
        "stream": stream,
        "erased": ERASED_VARIANT,
        "aggregates": sql.Array("text", list(aggregate_ids)),
        "pks": sql.Array("int8", list(ids)),
        "ids": sql.Array("text", list(ids.values())),
    }
    sql.run(_ERASE_BY_SCAN if ids_may_have_changed else _ERASE_BY_ID, params)
