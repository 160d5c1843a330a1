"""The one place where deliveries are made."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from django.db.models import OuterRef, QuerySet
from django.utils import timezone

from ingest.db import sql, timers
from ingest.models import Delivery
from ingest.ordering.facts import Finished, Snapshot
from ingest.store import counts, wake
from ingest.streams.config.destination import DestinationPolicy
from ingest.values.delivery import DELIVERY_MOVES, DeliveryState, DeliveryTrigger
from ingest.values.versions import encode

UNFINISHED = (DeliveryState.PENDING, DeliveryState.RETRYING, DeliveryState.DEAD)

_OWED = sql.Rows(
    "owed", "aggregate_id text, event_id int8, revision int8, version text, snapshot json, deleted bool, stale bool"
)
_EXTERNAL_ID = "coalesce((SELECT external_id FROM ingest_event WHERE id = owed.event_id), '')"
_APPLIED_LATE = """
    NOT %(sends_state)s AND NOT owed.stale AND (
        SELECT bool_and(stale) FROM ingest_delivery
        WHERE NOT sends_state AND event_id = owed.event_id AND destination = %(destination)s AND NOT applied_late
    ) IS TRUE
"""
_ADD = f"""
    INSERT INTO ingest_delivery (
        destination, stream, sends_state, state, trigger, created_at, owed_at, due_at, backfill, external_id,
        applied_late, {_OWED.columns}
    )
    SELECT %(destination)s, %(stream)s, %(sends_state)s, 'pending', %(trigger)s, %(now)s, %(now)s, %(due_at)s,
           %(backfill)s, {_EXTERNAL_ID}, {_APPLIED_LATE}, * FROM {_OWED}
    -- An event that a refold or a tie decides again is not sent again, unless it was only ever sent as stale.
    ON CONFLICT DO NOTHING RETURNING aggregate_id
"""
_OWE_AGAIN = f"""
    WITH old AS (
        -- A change must not cut a back-off short, or a busy aggregate would hammer a failing receiver.
        SELECT id, state, state = 'retrying' AND %(resends)s = 0 AS backing_off FROM ingest_delivery
        WHERE sends_state AND stream = %(stream)s AND destination = %(destination)s
          AND aggregate_id = ANY (%(owed_aggregate_id)b::text[])
        ORDER BY id FOR UPDATE
    )
    UPDATE ingest_delivery AS delivery
    SET state = CASE WHEN backing_off THEN 'retrying' ELSE 'pending' END, given_up = false,
        trigger = CASE WHEN backing_off THEN trigger ELSE %(trigger)s END,
        reason = CASE WHEN backing_off THEN reason ELSE '' END, error = CASE WHEN backing_off THEN error ELSE '' END,
        failures = CASE WHEN backing_off THEN failures ELSE 0 END,
        revision = greatest(delivery.revision, owed.revision), resends = resends + %(resends)s,
        event_id = owed.event_id, external_id = {_EXTERNAL_ID}, version = owed.version, deleted = owed.deleted,
        owed_at = CASE WHEN old.state IN ('pending', 'retrying') THEN owed_at ELSE %(now)s END,
        -- One in flight keeps its lease, and its result will find that more is owed.
        due_at = CASE WHEN token IS NULL AND NOT backing_off THEN least(due_at, %(due_at)s) ELSE due_at END
    FROM old, {_OWED}
    WHERE delivery.id = old.id AND delivery.aggregate_id = owed.aggregate_id
    RETURNING old.state, delivery.state
"""
_DELETE = """
    WITH attempts AS (DELETE FROM ingest_deliveryattempt WHERE delivery_id = ANY (%(ids)b::int8[]))
    DELETE FROM ingest_delivery WHERE id = ANY (%(ids)b::int8[])
"""
_NOTHING_YET = Snapshot(0, None, 0, b"null", False, 0)


def add_events(destination: DestinationPolicy, finished: Sequence[Finished], now: datetime, backfill: int = 0) -> int:
    """In the order given, which is the order in which each aggregate's are sent. Returns how many are new."""
    rows, applied = [], {event.pk for event, _, stale in finished if not stale}
    for event, after, stale in finished:
        # One that is both stale and applied within a batch is sent once, as applied.
        if destination.wants(event.aggregate_id, event.type) and not (stale and event.pk in applied):
            after = after or _NOTHING_YET
            rows.append(
                (event.aggregate_id, event.pk, after.revision, encode(after.version), after.state, after.deleted, stale)
            )
    if not rows:
        return 0
    trigger = DeliveryTrigger.BACKFILL if backfill else DeliveryTrigger.FIRST
    added = len(sql.run(_ADD, _params(destination, trigger, now) | {"backfill": backfill} | _OWED(rows)))
    _announce(destination, Counter({counts.in_state(DeliveryState.PENDING, destination.name): added}), added, now)
    return added


def add_states(
    destination: DestinationPolicy, changed: Sequence[tuple[str, Snapshot]], now: datetime, *, resend: bool = False
) -> int:
    """Owe these aggregates' state, whatever became of it before. A resend gets fresh keys."""
    rows = [
        (id, after.event_pk, after.revision, encode(after.version), None, after.deleted, False)
        for id, after in sorted(changed)
        if destination.wants(id)
    ]
    if not rows:
        return 0
    params = _params(destination, DeliveryTrigger.RESEND if resend else DeliveryTrigger.FIRST, now)
    added = {id for (id,) in sql.run(_ADD, params | _OWED(rows))}
    changes = Counter({counts.in_state(DeliveryState.PENDING, destination.name): len(added)})
    if known := [row for row in rows if row[0] not in added]:
        for before, after in sql.run(_OWE_AGAIN, params | {"resends": int(resend)} | _OWED(known)):
            changes.update(moved(destination.name, before, after))
    _announce(destination, changes, len(rows), now)
    return len(rows)


def moved(destination: str, before: str, after: str) -> Counter[str]:
    """The change in counts when a delivery makes a move, which must be one of the life cycle's."""
    if after not in DELIVERY_MOVES[DeliveryState(before)]:
        raise ValueError(f"a delivery cannot go from {before} to {after}")
    changes = Counter({counts.in_state(after, destination): 1})
    changes[counts.in_state(before, destination)] -= 1
    return changes


def dead_ahead() -> QuerySet[Delivery]:
    """For a subquery: the dead deliveries that hold the outer one, if its stream is a sequence."""
    lane = Delivery.objects.filter(destination=OuterRef("destination"), aggregate_id=OuterRef("aggregate_id"))
    return lane.filter(pk__lt=OuterRef("pk"), state=DeliveryState.DEAD, given_up=False)


def move(deliveries: Sequence[Delivery], state: DeliveryState, now: datetime, **columns: object) -> None:
    """An operator's move, of rows that the caller has locked."""
    Delivery.objects.filter(pk__in=[delivery.pk for delivery in deliveries]).update(state=state, **columns)
    for (stream, destination, before), times in Counter((d.stream, d.destination, d.state) for d in deliveries).items():
        counts.add(stream, {name: change * times for name, change in moved(destination, before, state).items()}, now)
    for stream in {delivery.stream for delivery in deliveries}:
        wake.on_commit(wake.DELIVER, stream)


def delete(stream: str, deliveries: QuerySet[Delivery]) -> None:
    """With their attempts. The result of one that is in flight is refused."""
    found = list(deliveries.order_by("destination", "pk").select_for_update().values_list("pk", "destination", "state"))
    sql.run(_DELETE, {"ids": sql.Array("int8", [pk for pk, _, _ in found])})
    gone = Counter(counts.in_state(state, destination) for _, destination, state in found)
    counts.add(stream, {name: -times for name, times in gone.items()}, timezone.now())


def _params(destination: DestinationPolicy, trigger: str, now: datetime) -> dict[str, object]:
    names = {"destination": destination.name, "stream": destination.stream, "backfill": 0, "due_at": timers.now()}
    return names | {"sends_state": destination.send == "state", "trigger": str(trigger), "now": now}


def _announce(destination: DestinationPolicy, changes: Counter[str], owed: int, now: datetime) -> None:
    if owed:
        counts.add(destination.stream, changes, now)
        wake.on_commit(wake.DELIVER, destination.stream)
