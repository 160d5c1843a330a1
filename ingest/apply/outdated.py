"""During a rolling deploy, intake may have read an event under other rules than the active ones."""

from django.db import transaction
from django.utils import timezone

from ingest.apply import leases
from ingest.apply.claims import Batch
from ingest.models import Event, Task
from ingest.ordering.facts import Verdict
from ingest.store import locks, moves, stored_fields
from ingest.values.lifecycle import Outcome, Reason, State, Trigger


def outdated(batch: Batch) -> dict[int | None, int]:
    """The task of each event that was read under other rules."""
    today = (None, batch.policy.reading_digest)
    return {task.event_pk: task.id for task in batch.tasks if task.read_under not in today}


@transaction.atomic
def read_again(batch: Batch) -> None:
    """In place of deciding the batch: its events may belong to aggregates that it has no lease on."""
    if not leases.end(batch.lease_pk):
        return
    policy, task_of = batch.policy, outdated(batch)
    events = locks.lock_events(Event.objects.filter(pk__in=task_of, state=State.PENDING))
    today = stored_fields.read_again(policy, events)
    changed = [event for event in events if stored_fields.take_fields(event, today[event.pk])]
    stored_fields.save_fields(changed)
    invalid = (State.PENDING, State.DEAD, Reason.VALIDATION_FAILED, Outcome.VALIDATION_FAILED, Trigger.FIRST)
    verdicts = [Verdict(event.pk, *invalid, today[event.pk].error) for event in events if today[event.pk].error]
    moves.record(policy.name, verdicts, timezone.now(), policy.retry)
    Task.objects.filter(pk__in=task_of.values()).update(read_under=None)
    Task.objects.bulk_update([Task(pk=task_of[e.pk], aggregate_id=e.aggregate_id) for e in changed], ["aggregate_id"])
