"""Asks the workers to look at an aggregate."""

from collections.abc import Iterable
from datetime import datetime

from django.db import connection
from django.db.models import Q, QuerySet

from ingest.db import sql
from ingest.models import Event, Task
from ingest.store import counts, moves, wake
from ingest.values.lifecycle import Reason, State, Trigger


def look_again(stream: str, aggregate_ids: Iterable[str]) -> None:
    Task.objects.bulk_create(Task(stream=stream, aggregate_id=id, trigger=Trigger.RELEASE) for id in aggregate_ids)
    wake.on_commit()


def decide_again(events: Iterable[Event], trigger: Trigger = Trigger.REDRIVE, read_under: int | None = None) -> None:
    Task.objects.bulk_create(
        Task(
            stream=event.stream,
            aggregate_id=event.aggregate_id,
            event=event,
            trigger=trigger,
            read_under=read_under,
            size=event.size,
            batch_limit=1 if event.runs_alone else None,
        )
        for event in events
    )
    wake.on_commit()


# Nothing is wrong with these themselves, or not yet for good.
WAITING = Q(state__in=[State.PARKED, State.RETRYING]) | Q(state=State.DEAD, reason=Reason.GAP_TIMEOUT)

_REQUEUE = """
    WITH moved AS (
        UPDATE ingest_event AS event SET state = 'pending', reason = '', error = '', retry_at = NULL
        FROM ({}) AS old (id, state) WHERE event.id = old.id
        RETURNING event.id, event.aggregate_id, event.size, old.state
    ), tasks AS (
        INSERT INTO ingest_task (stream, aggregate_id, event_id, size, trigger, read_under)
        SELECT %s, aggregate_id, id, size, %s, %s FROM moved ORDER BY id
    )
    SELECT state, count(*) FROM moved GROUP BY state
"""


def requeue(
    stream: str, events: QuerySet[Event], now: datetime, read_again: bool = False, trigger: Trigger = Trigger.RELEASE
) -> None:
    """One statement, however many they are. Each is then decided as if it had just come."""
    locked = events.filter(stream=stream).order_by("pk").select_for_update().values_list("pk", "state")
    chosen, params = locked.query.sql_with_params()
    with connection.cursor() as cursor:
        values = [*params, stream, str(trigger), 0 if read_again else None]
        sql.following_moved_rows(lambda: cursor.execute(_REQUEUE.format(chosen), values))
        for state, times in cursor.fetchall():
            counts.add(stream, moves.moved(state, State.PENDING, times), now)
            wake.on_commit()
