"""Ends leases, and finds out which event to blame when a batch did not come back."""

from django.db import transaction
from django.utils import timezone

from ingest.apply import failed_corrections
from ingest.apply.claims import LEASE_MARGIN, Batch
from ingest.apply.loading import loader
from ingest.db import sql
from ingest.models import Task
from ingest.ordering.decision import charge
from ingest.ordering.facts import Failure
from ingest.store import heads, moves, tasks
from ingest.streams import Policy
from ingest.values.lifecycle import State, Trigger

# A failed batch is tried again in this many parts: 2,000 events, then 125, then 7, then one.
_PARTS = 16
_BASELINE_FAILED = "The worker failed, died or hung while it folded the history from the new baseline."

_RENEW = "UPDATE ingest_lease SET expires_at = now() + %(term)s WHERE id = %(lease)s RETURNING 1"
_END = "DELETE FROM ingest_lease WHERE id = %(lease)s RETURNING task_ids, batch_limit"
_END_UNLOCKED = f"""
    DELETE FROM ingest_lease AS lease
    WHERE id = ANY (ARRAY(SELECT id FROM ingest_lease WHERE id = ANY (%(leases)b::int8[]) FOR UPDATE SKIP LOCKED))
    RETURNING id, ({heads.ANY.format(stream="lease.stream")})
"""
_ABANDONED = """
    SELECT id FROM ingest_lease
    WHERE stream = %(stream)s AND (expires_at < now() OR NOT EXISTS (SELECT FROM pg_stat_get_activity(backend_pid)))
    -- A locked lease belongs to a batch that is being written.
    FOR UPDATE SKIP LOCKED
"""


def renew(batch: Batch) -> None:
    if not sql.run(_RENEW, {"lease": batch.lease_pk, "term": batch.policy.projector_timeout + LEASE_MARGIN}):
        raise moves.Overtaken


def end(lease_pk: int) -> bool:
    """False if the lease was taken away, in which case nothing of its batch may be written."""
    return bool(sql.run(_END, {"lease": lease_pk}))


def end_unlocked(lease_pks: list[int]) -> dict[int, bool]:
    """Not those that are gone or being taken away. For each, whether its stream has an aggregate behind a head."""
    return dict(sql.run(_END_UNLOCKED, {"leases": sql.Array("int8", lease_pks)}))


@transaction.atomic
def take_back_abandoned(policy: Policy) -> None:
    for (lease_pk,) in sql.run(_ABANDONED, {"stream": policy.name}):
        blame(policy, lease_pk, "The worker died or hung while it applied this event.")


@transaction.atomic
def blame(policy: Policy, lease_pk: int, error: str, trace: str = "") -> None:
    """Split a failed batch. Only an event that was already running alone is charged."""
    for task_ids, batch_limit in sql.run(_END, {"lease": lease_pk}):
        failed = Task.objects.filter(pk__in=task_ids)
        task = failed.first() if batch_limit == 1 else None
        event = loader.arrival(task.event_id, task.trigger) if task and task.event_id else None
        now = timezone.now()
        if event:
            verdict = charge(policy, event, Failure(error, trace, disruptive=True))
            moves.record(policy.name, [verdict], now, policy.retry)
            if verdict.state in (State.APPLIED, State.STALE):
                failed_corrections.tell(policy.name, [(event.aggregate_id, event.pk)], now)
        elif task and task.trigger == Trigger.BASELINE:
            failed_corrections.tell(policy.name, [(task.aggregate_id, None)], now, _BASELINE_FAILED)
        else:
            failed.update(batch_limit=max(1, len(task_ids) // _PARTS))
            continue
        # What follows it in a sequence is now held, not waiting for a gap.
        aggregate_ids = list(failed.values_list("aggregate_id", flat=True))
        failed.delete()
        tasks.look_again(policy.name, aggregate_ids)
