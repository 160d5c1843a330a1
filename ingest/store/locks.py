"""For the few operators' decisions that write a projection themselves.

Locks are always taken in this order: operations, replays, the stream, leases, destinations, events, gaps, deliveries.
"""

from collections.abc import Collection, Iterable
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

from django.db.models import F, QuerySet

from ingest.db import sql
from ingest.models import Event, Lease, Replay, Stream
from ingest.store import sessions

_Row = TypeVar("_Row")


def keep_replays_still(stream: str) -> QuerySet[Replay]:
    """Wait for any step of the stream's replays, and allow no other until this transaction ends."""
    replays = Replay.objects.filter(stream=stream)
    list(replays.order_by("pk").select_for_update().values_list("pk"))
    # A step that waits here with an older snapshot starts again only if the row has been written.
    replays.update(strikes=F("strikes"))
    return replays


def keep_workers_out(stream: str, aggregate_ids: Collection[str] | None = None) -> Stream:
    """Until this transaction ends no batch of the stream is claimed, and none on these aggregates (or any) is written.

    A batch that is being written is waited for. Any other loses its lease, and is decided again later.
    Take this before any lock on an event, as workers do.
    """
    sessions.check_if_borrowed()
    row = Stream.objects.select_for_update().get(name=stream)
    leases = Lease.objects.filter(stream=stream)
    (leases if aggregate_ids is None else leases.filter(aggregate_ids__has_any_keys=list(aggregate_ids))).delete()
    return row


def keep_workers_from(places: Iterable[tuple[str, str]]) -> None:
    """`keep_workers_out` for (stream, aggregate) pairs."""
    for stream, own in groupby(sorted(places), key=itemgetter(0)):
        keep_workers_out(stream, [aggregate_id for _, aggregate_id in own])


def lock_events(events: QuerySet[Event, _Row]) -> list[_Row]:
    """Lock them in the order of their ids, and return them as they are once locked."""
    return sql.following_moved_rows(lambda: list(events.order_by("pk").select_for_update()))
