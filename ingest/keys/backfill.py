"""Makes the index follow a change of `keys`, in steps that each commit.

An event that is stored under the former keys is caught in one of two ways. If its writer could see the change, it has
left an `UnindexedEvent`. If not, the writer was already at work then, and the pass begins only when it has ended.
"""

import logging
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from ingest.db import sql
from ingest.keys import index
from ingest.models import Event, KeyBackfill, Stream, UnindexedEvent
from ingest.store import wake
from ingest.streams import Policy, configuration
from ingest.values.lifecycle import State

logger = logging.getLogger(__name__)

STEP, _STEP_BYTES = 1000, 16 << 20
_LOOK_AGAIN = timedelta(seconds=0.5)
# A statement takes this lock before its snapshot, and so before it has a transaction id or an event's.
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND relation = 'ingest_payload'::regclass AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
"""
# By state, so that the index on (stream, state, id) passes over the events of other streams.
_NEWEST = """
    SELECT id, size FROM unnest(%(states)s::text[]) AS t(state), LATERAL (
        SELECT id, size FROM ingest_event
        WHERE stream = %(stream)s AND state BETWEEN t.state AND t.state AND id < %(below)s::int8 AND id > 0
        ORDER BY state DESC, id DESC LIMIT %(limit)s
    ) AS newest
    ORDER BY id DESC LIMIT %(limit)s
"""


def activate(policies: Iterable[Policy], new_streams: set[str]) -> None:
    """Begin a pass for each stream whose keys have changed. An unfinished one starts again."""
    active = dict(KeyBackfill.objects.values_list("stream", "digest"))
    passes = []
    for policy in policies:
        if (before := active.get(policy.name)) == policy.keys_digest:
            continue
        is_covered = not (before or policy.keys_digest) or (
            policy.name in new_streams and not Event.objects.filter(stream=policy.name).exists()
        )
        due_at = None if is_covered else timezone.now()
        passes.append(KeyBackfill(stream=policy.name, digest=policy.keys_digest, due_at=due_at))
        if not is_covered:
            wake.on_commit(wake.OPERATE)
    afresh = ["digest", "due_at", "waits_for", "below"]
    KeyBackfill.objects.bulk_create(passes, update_conflicts=True, unique_fields=["stream"], update_fields=afresh)


def _due() -> list[tuple[datetime, str]]:
    """Of the streams whose active keys are this process's own."""
    policies, now = configuration().streams, timezone.now()
    behind = set(UnindexedEvent.objects.values_list("stream", flat=True).distinct())
    unfinished = KeyBackfill.objects.filter(
        Q(due_at__isnull=False) | Q(stream__in=behind), stream__in=Stream.objects.filter(is_removed=False)
    )
    return sorted(
        (due_at or now, name)
        for name, digest, due_at in unfinished.values_list("stream", "digest", "due_at")
        if name in policies and policies[name].keys_digest == digest
    )


def next_due() -> datetime | None:
    return min((at for at, _ in _due()), default=None)


def step() -> bool:
    """False if no stream is due."""
    return any(_take_step(configuration().streams[name]) for at, name in _due() if at <= timezone.now())


@transaction.atomic
def _take_step(policy: Policy) -> bool:
    own = KeyBackfill.objects.filter(stream=policy.name, digest=policy.keys_digest)
    if (backfill := own.select_for_update(skip_locked=True).first()) is None:
        return False
    if noted := list(UnindexedEvent.objects.filter(stream=policy.name).values_list("pk", flat=True)[:STEP]):
        sizes = dict(Event.objects.filter(pk__in=noted).values_list("pk", "size"))
        pks = _those_that_fit((pk, sizes.get(pk, 0)) for pk in noted)
        index.rewrite(policy, pks)
        UnindexedEvent.objects.filter(pk__in=pks).delete()
    if backfill.due_at:
        backfill.due_at = _go_on(backfill, policy)
        backfill.save()
    return True


def _go_on(backfill: KeyBackfill, policy: Policy) -> datetime | None:
    """Returns when the next step is due."""
    if backfill.below is None:
        writers = [name for (name,) in sql.run(_WRITERS)]
        backfill.waits_for = [one for one in writers if backfill.waits_for is None or one in backfill.waits_for]
        if backfill.waits_for:
            return timezone.now() + _LOOK_AGAIN
        backfill.below = (Event.objects.aggregate(highest=Max("pk"))["highest"] or 0) + 1
    params = {"stream": policy.name, "states": list(map(str, State)), "below": backfill.below, "limit": STEP}
    if not (pks := _those_that_fit(sql.run(_NEWEST, params))):
        logger.info("The stored events of %s are now indexed under its keys.", policy.name)
        return None
    index.rewrite(policy, pks)
    backfill.below = pks[-1]
    return timezone.now()


def _those_that_fit(sizes: Iterable[tuple[int, int]]) -> list[int]:
    pks, total = [], 0
    for pk, size in sizes:
        pks.append(pk)
        if (total := total + size) >= _STEP_BYTES:
            break
    return pks
