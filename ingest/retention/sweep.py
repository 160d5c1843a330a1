"""Goes through each stream's old events in short steps."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from ingest.apply import claims, leases
from ingest.db import sql
from ingest.models import Replay, Stream
from ingest.models.replays import ReplayStatus
from ingest.retention import compaction, removal
from ingest.store.moves import Overtaken
from ingest.streams import Policy, configuration

STEP = 1000
_SHORTEST_REST, _LONGEST_REST = timedelta(seconds=1), timedelta(hours=1)

_OLDEST = """
    SELECT id, aggregate_id, received_at FROM unnest(ARRAY['applied', 'stale', 'discarded']) AS t(state), LATERAL (
        SELECT id, aggregate_id, received_at FROM ingest_event
        WHERE stream = %(stream)s AND state BETWEEN t.state AND t.state AND id > %(after)s::int8 AND id > 0
        ORDER BY state, id LIMIT %(limit)s
    ) AS oldest
    ORDER BY id LIMIT %(limit)s
"""


def _ours() -> QuerySet[Stream]:
    own = Q(pk__in=[])
    for name, policy in configuration().streams.items():
        if policy.keep_for:
            own |= Q(name=name, digest=policy.digest)
    return Stream.objects.filter(own, unsettled=False).order_by("prune_at")


def next_due() -> datetime | None:
    return _ours().values_list("prune_at", flat=True).first()


def step() -> bool:
    """False if no stream is due."""
    now = timezone.now()
    if (stream := _ours().filter(prune_at__lte=now).first()) is None:
        return False
    policy = configuration().streams[stream.name]
    assert policy.keep_for is not None
    cutoff = now - policy.keep_for
    rows = sql.run(_OLDEST, {"stream": stream.name, "after": stream.pruned_to, "limit": STEP})
    old = {pk: aggregate_id for pk, aggregate_id, received_at in rows if received_at <= cutoff}
    is_over = len(rows) < STEP or not old
    rest = min(max(policy.keep_for / 10, _SHORTEST_REST), _LONGEST_REST)
    # The place is moved first, so that a projector that kills this worker cannot keep it here.
    place = {"pruned_to": 0, "prune_at": now + rest} if is_over else {"pruned_to": rows[-1][0], "prune_at": now}
    if Stream.objects.filter(name=stream.name, pruned_to=stream.pruned_to, prune_at=stream.prune_at).update(**place):
        _prune(policy, old, cutoff)
        if is_over:
            removal.remove_leftovers(policy, cutoff, now)
    return True


def _prune(policy: Policy, old: dict[int, str], cutoff: datetime) -> None:
    free = set(old.values()) - removal.being_corrected(policy.name, set(old.values()))
    if not free or (batch := claims.claim_aggregates(policy, free)) is None:
        return
    try:
        plan = compaction.plan(batch, old, cutoff)
        with transaction.atomic():
            # A replay starts under this lock, and must find a baseline and its events as one.
            Stream.objects.select_for_update().get(name=policy.name)
            reading = Replay.objects.filter(
                stream=policy.name, status__in=[ReplayStatus.RUNNING, ReplayStatus.PROMOTING]
            )
            if leases.end(batch.lease_pk) and not reading.exists():
                compaction.save_baselines(policy, plan.baselines)
                removal.remove(policy, plan.removable)
    except Overtaken:
        leases.end(batch.lease_pk)
