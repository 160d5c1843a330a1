"""Where aggregates stand against the producer's heads, and the upkeep of the gaps that are behind one."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ingest.db import sql
from ingest.ordering import spans
from ingest.ordering.facts import Span
from ingest.streams import Policy
from ingest.values.versions import Version, decode, encode

_MOST_SET_ASIDE = 1000

_HEADS = sql.Rows("head", "place int4, aggregate_id text, version text")
_OF_HEAD = "stream = %(stream)s AND aggregate_id = head.aggregate_id"
# After a change of `version_type`, older versions cannot be compared.
_COMPARABLE = "left(version, 1) = left(head.version, 1)"
# It is in the state, or the ordering rules have it in hand and show any hole below it as a gap of their own.
_IN_HAND = """
    fingerprint IS NOT NULL AND state <> 'discarded'
    AND reason NOT IN ('id_conflict', 'unjudged', 'version_conflict', 'version_reset')
"""
_REACHED = f"""
    SELECT now.void IS FALSE, erased.found IS NOT NULL, top.epoch, top.version FROM {_HEADS}
    LEFT JOIN LATERAL (
        SELECT epoch, version, void FROM ingest_projection
        WHERE {_OF_HEAD} AND generation = (SELECT generation FROM ingest_stream WHERE name = %(stream)s) LIMIT 1
    ) AS now ON true
    LEFT JOIN LATERAL (
        SELECT true AS found FROM ingest_erasure WHERE {_OF_HEAD} AND now.version IS NULL LIMIT 1
    ) AS erased ON true
    LEFT JOIN LATERAL (
        SELECT * FROM (
            SELECT now.epoch, now.version
            UNION ALL (
                SELECT epoch, version FROM ingest_event
                WHERE {_OF_HEAD} AND state IN ('pending', 'retrying', 'parked', 'dead') AND {_IN_HAND}
                  AND version IS NOT NULL AND {_COMPARABLE}
                ORDER BY epoch DESC, version DESC LIMIT 1
            )
        ) AS highest WHERE {_COMPARABLE} ORDER BY epoch DESC, version DESC LIMIT 1
    ) AS top ON true
    ORDER BY place
"""
_RANGES = sql.Rows("head", "place int4, aggregate_id text, epoch int8, after text, version text")
# Versions that no fetch would change: they are stored but unusable, or an operator has decided about them.
_SET_ASIDE = f"""
    SELECT place, found.* FROM {_RANGES}, LATERAL (
        (
            SELECT version AS first, version AS last FROM ingest_event
            WHERE {_OF_HEAD} AND epoch = head.epoch AND version > after AND {_COMPARABLE}
              -- A higher version that was discarded does not stand in for the head.
              AND (version <= head.version OR state <> 'discarded')
            ORDER BY version LIMIT {_MOST_SET_ASIDE}
        ) UNION ALL (
            SELECT first, last FROM ingest_operatordecision
            WHERE {_OF_HEAD} AND epoch = head.epoch AND last > after AND kind = 'give_up'
              AND left(last, 1) = left(head.version, 1)
            ORDER BY last LIMIT {_MOST_SET_ASIDE}
        )
    ) AS found
"""
_OPEN = "of_head AND closed_at IS NULL"
ANY = f"SELECT true FROM ingest_gap WHERE stream = {{stream}} AND {_OPEN} ORDER BY aggregate_id LIMIT 1"
# A row that another transaction holds is left to it, or to the clock: applying never waits for a comparison.
_LOCK = f"""
    SELECT found.* FROM unnest(%(ids)b::text[]) AS wanted, LATERAL (
        SELECT id, first, aggregate_id, epoch, last FROM ingest_gap
        WHERE stream = %(stream)s AND {_OPEN} AND aggregate_id = wanted LIMIT 1 FOR UPDATE SKIP LOCKED
    ) AS found
"""
_CLOSE = "UPDATE ingest_gap SET state = 'closed', closed_at = %(now)s WHERE id = ANY (%(ids)b::int8[])"
_STARTS = sql.Rows("moved", "id int8, first text")
# While the missing events are coming, the wait for the rest begins again.
_MOVE = f"""
    UPDATE ingest_gap AS gap SET first = moved.first, clock_started_at = CASE
        WHEN state = 'open' AND moved.first > gap.first THEN greatest(clock_started_at, %(now)s) ELSE clock_started_at
    END
    FROM {_STARTS} WHERE gap.id = moved.id AND gap.id = ANY (%(moved_id)b::int8[])
"""


class Head(NamedTuple):
    aggregate_id: str
    # None stands for the latest epoch that is stored.
    epoch: int | None
    version: Version


class Standing(NamedTuple):
    """With no holes, and not ahead, the aggregate is the same as its head."""

    has_state: bool
    is_ahead: bool
    # The highest version that is applied, or waits to be.
    stored: Version | None
    # Where versions are not counters, only the head's own is known to be missing.
    holes: list[Span]


def standings(stream: str, ordering: str, first_version: int, heads: Sequence[Head]) -> list[Standing]:
    """One for each head, in order."""
    rows = [(place, head.aggregate_id, encode(head.version)) for place, head in enumerate(heads)]
    found, short = [], []
    reached = sql.run(_REACHED, {"stream": stream} | _HEADS(rows))
    for (place, id, version), (has_state, is_erased, top_epoch, top) in zip(rows, reached, strict=True):
        if (epoch := heads[place].epoch) is None:
            epoch = top_epoch or 0
        wanted, stored = (epoch, version or ""), (-1, "") if top is None else (top_epoch, top)
        if wanted > stored and not is_erased:
            short.append((place, id, epoch, top if epoch == top_epoch else "", version))
        found.append(Standing(has_state, wanted < stored and not is_erased, decode(top), []))
    set_aside: dict[int, list[tuple[Any, Any]]] = {place: [] for place, *_ in short}
    for place, first, last in sql.run(_SET_ASIDE, {"stream": stream} | _RANGES(short)) if short else ():
        set_aside[place].append((decode(first), decode(last)))
    for place, _, epoch, after, _ in short:
        others = [Span(epoch, *span) for span in set_aside[place]]
        found[place].holes.extend(
            _holes(ordering, first_version, epoch, decode(after or None), heads[place].version, others)
        )
    return found


def lock(stream: str) -> None:
    """For a transaction that replaces many gaps, and would otherwise deadlock with another such."""
    sql.lock(f"heads:{stream}")


def follow(policy: Policy, aggregate_ids: Collection[str], now: datetime) -> None:
    """Close or shorten these aggregates' gaps behind a head. Most streams have none, and then this is one look-up."""
    params: dict[str, Any] = {"stream": policy.name, "now": now}
    if policy.ordering == "none" or not sql.run(ANY.format(stream="%(stream)s"), params):
        return
    if not (gaps := sql.run(_LOCK, params | {"ids": sql.Array("text", list(aggregate_ids))})):
        return
    heads = [Head(id, epoch, decode(last)) for _, _, id, epoch, last in gaps]
    filled, moved = [], []
    for (pk, first, *_), now_at in zip(
        gaps, standings(policy.name, policy.ordering, policy.first_version, heads), strict=True
    ):
        if not now_at.holes:
            filled.append(pk)
        elif (start := encode(now_at.holes[0].first)) != first:
            moved.append((pk, start))
    if filled:
        sql.run(_CLOSE, params | {"ids": sql.Array("int8", filled)})
    if moved:
        sql.run_join(_MOVE, params | _STARTS(moved))


def _holes(
    ordering: str, first_version: int, epoch: int, after: Any, head: Any, set_aside: list[Span]
) -> Iterable[Span]:
    if ordering == "sequence" and isinstance(head, int):
        start = None if after is None else (epoch, after)
        return spans.missing_between(start, (epoch, head + 1), first_version, set_aside)
    if any(span.last >= head for span in set_aside):
        return []
    if isinstance(head, str):
        return [Span(epoch, head, head)]  # type: ignore[arg-type]
    return [Span(epoch, min(first_version, head) if after is None else after + 1, head)]
