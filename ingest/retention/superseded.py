"""Under `latest`, an old event can go once later ones hide all that it sets.

Those later ones must be old too, so that discarding a young event still has the one before it to fall back to.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

from ingest.apply import queries
from ingest.apply.claims import Batch
from ingest.apply.payloads import Payloads
from ingest.apply.stream_projector import BatchProjector
from ingest.db import sql
from ingest.db.time_limit import TimeLimit
from ingest.ordering import partial
from ingest.ordering.facts import Event, Failure, KeyPath, Projector
from ingest.streams import Policy
from ingest.values.versions import encode

# How far beyond an aggregate's old events a sweep looks for those that hide them.
_LOOK_AHEAD = 20

_FINISHED = f"""
    SELECT found.* FROM {queries.STARTS}, LATERAL (
        SELECT {queries.EVENT} FROM ingest_event
        WHERE stream = wanted.stream AND aggregate_id = wanted.aggregate_id
          AND (epoch, version) >= (wanted.epoch, wanted.version) AND version IS NOT NULL
          AND state || '' IN ('applied', 'stale') AND fingerprint IS NOT NULL
        ORDER BY epoch, version FETCH FIRST (wanted.length) ROWS WITH TIES
    ) AS found
"""


def among(batch: Batch, old: dict[str, list[Event]], cutoff: datetime) -> dict[int, str]:
    """Of these applied and stale events, by aggregate, those that can go, each with its state."""
    policy, starts = batch.policy, {id: min(event.position for event in own) for id, own in old.items()}
    wanted = [(id, epoch, encode(version), len(old[id]) + _LOOK_AHEAD) for id, (epoch, version) in starts.items()]
    finished: defaultdict[str, list[Event]] = defaultdict(list)
    for event in map(queries.to_event, sql.run(_FINISHED, queries.STARTS.by_stream({policy.name: wanted}))):
        if event.received_at <= cutoff and partial.counts(policy, event):
            finished[event.aggregate_id].append(event)
    payloads = Payloads(policy)
    if partial.is_used(policy):
        payloads.prefetch(event for own in finished.values() if len(own) > 1 for event in own)
    with TimeLimit(policy.projector_timeout.total_seconds()) as limit:
        projector = BatchProjector(batch, payloads, limit)
        return {
            event.pk: event.state
            for id, own in finished.items()
            if len(own) > 1
            for event in _hidden(policy, projector, own, {event.pk for event in old[id]})
        }


def _hidden(policy: Policy, projector: Projector, events: list[Event], free: set[int]) -> Iterator[Event]:
    """The events of one version go together, since each bears on the order of the others."""
    later: set[KeyPath] | None = None
    for _, same in groupby(sorted(events, key=lambda e: e.position, reverse=True), lambda e: e.position):
        tied = list(same)
        try:
            own = {path for event in tied for path in partial.paths(policy, projector, event)}
        except Failure:
            continue
        if later is not None and partial.hides(later, own) and all(event.pk in free for event in tied):
            yield from tied
        later = own | (later or set())
