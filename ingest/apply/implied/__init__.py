"""Debezium's changes that need more than their own event: truncates, changed keys, and the first after a snapshot.

What they mean for a row is stored as an event of that row, so ordering, replay and retention need know nothing.
Each side looks at what is stored of the other, applied or not, so whichever comes second sees the first.
"""

from ingest.apply.claims import Batch
from ingest.apply.implied import changed_keys, snapshots, truncates
from ingest.inbox.accept import accept
from ingest.streams import Policy


def are_possible(policy: Policy) -> bool:
    return policy.preset == "debezium" and policy.ordering == "latest" and not policy.fields.version


def store(batch: Batch) -> bool:
    """Whether the batch's aggregates have gained events, which should be decided with it."""
    policy = batch.policy
    if not are_possible(policy):
        return False
    bodies = [*truncates.deletes(batch), *changed_keys.updates(batch), *snapshots.changes(batch)]
    if bodies and accept(policy, bodies).accepted:
        return True
    truncates.queue_rows(batch)
    changed_keys.queue_new_rows(batch)
    return False
