"""Keeps repeats and erasures from format 1 in force, where a preset now reads an event differently."""

from collections.abc import Sequence

from django.utils import timezone

from ingest.db import sql
from ingest.inbox import entries
from ingest.inbox.writer import Arrival
from ingest.models import upgrades
from ingest.streams import Policy, reading
from ingest.values import exact_json

_RENAMED = sql.Rows("renamed", "former_id text, aggregate_id text")
_FOLLOW_ERASURES = f"""
    INSERT INTO ingest_erasure (stream, aggregate_id, at, checked)
    SELECT DISTINCT erasure.stream, renamed.aggregate_id, erasure.at, false FROM {_RENAMED}
    JOIN ingest_erasure AS erasure ON erasure.stream = %(stream)s AND erasure.aggregate_id = renamed.former_id
    -- A later erasure means the aggregate that has the id today.
    JOIN ingest_upgrade AS upgrade ON upgrade.stream = %(stream)s AND (erasure.at > upgrade.finished_at) IS NOT TRUE
    ORDER BY 2 ON CONFLICT DO NOTHING
"""


def follow_erasures(policy: Policy, arrivals: Sequence[Arrival]) -> None:
    """An erased aggregate has no payload left to tell its new id. Its next event does."""
    events = (one.event for one in arrivals)
    renamed = {(event.former_aggregate_id, event.aggregate_id) for event in events if event.former_aggregate_id}
    if renamed and policy.name in upgrades.upgraded_streams():
        sql.run(_FOLLOW_ERASURES, {"stream": policy.name} | _RENAMED(list(renamed)))


def without_repeats(policy: Policy, contested: list[Arrival]) -> list[Arrival]:
    """Leaves out those that the inbox knows by the fingerprint that format 1 gave them. That needs no original."""
    if not contested or not policy.fields.in_format_1:
        return contested
    now, keys = timezone.now(), [entries.Key(one.event.id) for one in contested]
    known = {key.external_id: owner.fingerprint for key, owner in entries.owners(policy.name, keys).items()}

    def is_repeat(one: Arrival) -> bool:
        former = reading.read_in_format_1(policy, one.body, exact_json.loads(one.headers), now)
        return former.fingerprint is not None and former.fingerprint == known.get(one.event.id)

    return [one for one in contested if not is_repeat(one)]
