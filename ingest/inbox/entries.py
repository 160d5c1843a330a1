"""The inbox decides, under concurrency, which of several equal things came first."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ingest.db import sql
from ingest.streams import Policy
from ingest.values.lifecycle import Reason

# An erased event's entry has no digest of its content. Its fingerprint is empty, and this is its variant if it has one.
ERASED_VARIANT = b"erased"
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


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
# The index `event_by_id` has the events whose entries `dedupe_for` deletes. The `|| ''` keeps other indexes out.
_HAS_ID = "id_expires AND hashtext(external_id) = hashtext({0}) AND external_id = {0} AND stream || '' = {1}"
# An id's earlier uses are counted from its events, since its entry may be gone.
_EARLIER_USES = f"""CASE WHEN %(counts_uses)s THEN (
    SELECT count(*) FROM ingest_event WHERE {_HAS_ID.format("numbered.external_id", "numbered.stream")}
      AND received_at <= %(forgotten)s::timestamptz AND id <> numbered.event_id
) ELSE 0 END"""
# Gives each key in the table `numbered` to its lowest event, unless it has an owner, and returns the owners.
# It goes in order of key, or crossing batches would deadlock. A row that stays is written too: that returns it even
# if it was committed after the statement began.
CLAIM_NUMBERED = f"""
    INSERT INTO ingest_inboxentry AS entry (stream, received_at, external_id, variant, fingerprint, event_id, reuses)
    SELECT DISTINCT ON (3, 4, 1) stream COLLATE "C", %(now)s, external_id COLLATE "C", variant, fingerprint, event_id,
        {_EARLIER_USES}
    FROM numbered ORDER BY 3, 4, 1, event_id
    ON CONFLICT (stream, external_id, variant) DO UPDATE
    SET (received_at, fingerprint, event_id, aggregate_id, reuses) = (
        SELECT at, fingerprint, event_id, aggregate_id, reuses FROM (VALUES
            (true, excluded.received_at, excluded.fingerprint, excluded.event_id, NULL,
                greatest(excluded.reuses, entry.reuses + (entry.event_id <> excluded.event_id)::int)),
            (false, entry.received_at, entry.fingerprint, entry.event_id, entry.aggregate_id, entry.reuses)
        ) AS either (is_free, at, fingerprint, event_id, aggregate_id, reuses) WHERE is_free = (({_IS_FREE}) IS TRUE)
    )
    RETURNING stream, external_id, variant, event_id, fingerprint, reuses
"""
# Where `keep_for` deletes events, nothing counts an id's uses. They are at least `dedupe_for` apart, so each falls in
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
    WITH numbered AS (SELECT %(stream)s::text AS stream, * FROM {_CLAIMS}), owner AS ({CLAIM_NUMBERED}), keys AS (
        UPDATE ingest_event AS event SET idempotency_key = {_LATE_KEY}
        FROM numbered JOIN owner USING (external_id, variant)
        WHERE event.id = ANY (%(claim_event_id)b::int8[]) AND event.id = numbered.event_id AND variant = ''
          AND event.idempotency_key IS NULL AND (event.fingerprint IS NULL OR event.state = 'pending')
          AND NOT EXISTS (SELECT FROM ingest_delivery WHERE event_id = event.id AND NOT sends_state)
    )
    SELECT external_id, variant, event_id, fingerprint FROM owner
"""
# These events may be about to change their ids, and their entries are newer than they are.
_DETACH = """
    UPDATE ingest_inboxentry SET aggregate_id = ''
    WHERE stream = %(stream)s AND aggregate_id IS NULL AND event_id = ANY (%(pks)b::int8[]) AND external_id = ANY (
        %(ids)b::text[] || ARRAY(SELECT external_id FROM ingest_event WHERE id = ANY (%(pks)b::int8[]))
    )
"""
_KEYS = sql.Rows("wanted", "external_id text, variant bytea")
_OWNERS = f"""
    SELECT wanted.external_id, wanted.variant, event_id, fingerprint, received_at FROM {_KEYS}, LATERAL (
        SELECT event_id, fingerprint, received_at FROM ingest_inboxentry
        WHERE stream = %(stream)s AND external_id = wanted.external_id AND variant = wanted.variant LIMIT 1
    ) AS entry
"""
# An edited original has no fingerprint, so it comes last and owns the id: callers then read its payload again.
_EXPIRED = f"""
    SELECT wanted.external_id, found.* FROM unnest(%(ids)b::text[]) AS wanted (external_id), LATERAL (
        SELECT id, fingerprint, reason = '{Reason.ERASED}' FROM ingest_event
        WHERE {_HAS_ID.format("wanted.external_id", "%(stream)s")}
          AND (fingerprint IS NOT NULL OR replaced_by_id IS NOT NULL OR reason = '{Reason.ERASED}')
        ORDER BY replaced_by_id IS NOT NULL, id
    ) AS found
"""
_ERASE = """
    WITH found AS (
        SELECT external_id, variant FROM ingest_inboxentry
        WHERE stream = %(stream)s AND (
            aggregate_id = ANY (%(aggregates)b::text[])
            OR event_id = ANY (%(pks)b::int8[]) AND (external_id = ANY (%(ids)b::text[]) OR aggregate_id = '')
        )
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


def params(policy: Policy, now: datetime) -> dict[str, object]:
    """Those of `CLAIM_NUMBERED` and `IDEMPOTENCY_KEY`."""
    window, has_periods = rules(policy)
    period = max(1, window // timedelta(milliseconds=1)) if window and has_periods else None
    return {
        "now": now,
        "forgotten": now - window if window else None,
        "period": period,
        "counts_uses": bool(window and not period),
    }


def rules(policy: Policy) -> tuple[timedelta | None, bool]:
    """Streams that agree in this have the same `params`."""
    return policy.dedupe_for, bool(policy.dedupe_for and policy.keep_for)


def claim(policy: Policy, claims: Sequence[tuple[Key, bytes, int]], now: datetime) -> dict[Key, Entry]:
    """For events that are stored already: (key, fingerprint, event pk). Gives each key's owner."""
    if not claims:
        return {}
    rows = [(*key, fingerprint, pk) for key, fingerprint, pk in claims]
    owned = sql.run(_CLAIM, {"stream": policy.name} | params(policy, now) | _CLAIMS(rows))
    sql.run(_DETACH, _events(policy.name, {pk: key.external_id for key, _, pk in claims}))
    return {Key(id, variant): Entry(pk, fingerprint) for id, variant, pk, fingerprint in owned}


def owners(stream: str, keys: Collection[Key]) -> dict[Key, Owner]:
    """Also those that `dedupe_for` has forgotten, as long as their events are stored."""
    if not keys:
        return {}
    found = {}
    ids = sql.Array("text", list({key.external_id for key in keys} - {""}))
    for id, pk, fingerprint, is_erased in sql.run(_EXPIRED, {"stream": stream, "ids": ids}):
        content = ERASED_VARIANT if is_erased else fingerprint or b""
        found[Key(id)] = found[Key(id, content)] = Owner(pk, fingerprint or b"", _LONG_AGO)
    for id, variant, *owner in sql.run(_OWNERS, {"stream": stream} | _KEYS(list(keys))):
        found[Key(id, variant)] = Owner(*owner)
    return {key: found[key] for key in keys if key in found}


def erase(stream: str, aggregate_ids: Collection[str], ids: Mapping[int, str]) -> None:
    """Keep only the ids of these events, given by pk, and of the aggregates' events that `keep_for` has removed."""
    params = {"erased": ERASED_VARIANT, "aggregates": sql.Array("text", list(aggregate_ids))}
    sql.run(_ERASE, params | _events(stream, ids))


def _events(stream: str, ids: Mapping[int, str]) -> dict[str, object]:
    return {"stream": stream, "pks": sql.Array("int8", list(ids)), "ids": sql.Array("text", list(ids.values()))}
