"""Each aggregate's state. Only the worker that holds its lease writes a projection."""

import json
from enum import StrEnum, auto

from django.db import models
from django.db.models import Q

from ingest.models.events import Event
from ingest.models.fields import UNINDEXED, ExactJSONField, KeyField, VersionField, one_of, size_of
from ingest.models.scoped import Scoped, ScopedManager
from ingest.models.work import Stream
from ingest.values import exact_json
from ingest.values.lifecycle import GapState


class Projections(models.QuerySet["Projection"]):
    def live(self, stream: str) -> "Projections":
        generation = Stream.objects.filter(name=stream).values("generation")
        return self.filter(stream=stream, generation=models.Subquery(generation))


class Projection(Scoped):
    """An aggregate's state. The live rows are those of `Stream.generation`."""

    pk = models.CompositePrimaryKey("stream", "generation", "aggregate_id")
    stream = KeyField()
    generation = models.IntegerField()
    aggregate_id = KeyField()
    epoch = models.BigIntegerField()
    version = VersionField(null=True)
    revision = models.BigIntegerField()
    state = ExactJSONField()
    state_size = size_of("state")
    deleted = models.BooleanField()
    # The event of the current version.
    event = models.ForeignKey(Event, null=True, **UNINDEXED)
    # It has no state any more. The row stays so that its revision never falls.
    void = models.BooleanField(db_default=False)
    # Only the event id decided between different data of the current version.
    tied = models.BooleanField(db_default=False)
    occurred_at = models.DateTimeField(null=True)
    updated_at = models.DateTimeField()

    objects = ScopedManager.from_queryset(Projections)()  # type: ignore[misc]

    class Meta:
        indexes = [models.Index(name="projection_tied", fields=["stream"], condition=Q(tied=True))]


class ExactDecoder(json.JSONDecoder):
    def __init__(self) -> None:
        super().__init__(parse_float=exact_json.decoder.parse_float, parse_int=exact_json.decoder.parse_int)


class LiveState(Scoped):
    """A row of the view that other programs read. Its name and columns are a promise: only add to them."""

    pk = models.CompositePrimaryKey("stream", "aggregate_id")
    stream = models.TextField()
    aggregate_id = models.TextField()
    epoch = models.BigIntegerField()
    version = models.TextField(null=True)
    revision = models.BigIntegerField()
    # Null if `jsonb` cannot hold it.
    state = models.JSONField(null=True, decoder=ExactDecoder)
    state_text = models.TextField()
    occurred_at = models.DateTimeField(null=True)
    updated_at = models.DateTimeField()

    class Meta:
        managed = False
        db_table = "inorder_states"


class Baseline(Scoped):
    """Where an aggregate's stored history begins. Events up to its version are stale."""

    pk = models.CompositePrimaryKey("stream", "aggregate_id")
    stream = KeyField()
    aggregate_id = KeyField()
    epoch = models.BigIntegerField()
    version = VersionField(null=True)
    state = ExactJSONField()
    state_size = size_of("state")
    deleted = models.BooleanField(db_default=False)
    occurred_at = models.DateTimeField(null=True)
    at = models.DateTimeField()
    # It stands for events that `keep_for` has removed.
    pruned = models.BooleanField(db_default=False)


class RemovedEvent(Scoped):
    """A version that `keep_for` has removed. Another event that claims it is still told from a repeat."""

    pk = models.CompositePrimaryKey("stream", "aggregate_id", "epoch", "version")
    stream = KeyField()
    aggregate_id = KeyField()
    epoch = models.BigIntegerField()
    version = VersionField()
    # Null where it is only known that events up to this version may be gone.
    fingerprint = models.BinaryField(null=True)
    occurred_at = models.DateTimeField(null=True)
    received_at = models.DateTimeField()
    # Its time is up, and it stays only while it is its aggregate's highest.
    is_expired = models.BooleanField(db_default=False)

    class Meta:
        indexes = [
            models.Index(name="removed_by_time", fields=["stream", "received_at"], condition=Q(is_expired=False)),
            models.Index(name="removed_expired", fields=["stream", "aggregate_id"], condition=Q(is_expired=True)),
        ]


class Gap(Scoped):
    """Why a sequence cannot advance: versions are missing, or (`held`) another event holds it.

    When the first missing version changes, the row is closed and a new one opened, so that a skip
    can only give up versions that the operator saw.

    Beside that row an aggregate may have one `of_head`: the producer says that it has reached `last`. A head can be
    wrong, so the ordering rules never see such a row.
    """

    stream = KeyField()
    aggregate_id = KeyField()
    state = KeyField()
    # The first missing range. Null while held.
    epoch = models.BigIntegerField(null=True)
    first = VersionField(null=True)
    last = VersionField(null=True)
    holder = models.ForeignKey(Event, null=True, **UNINDEXED)
    # When the first event beyond it was received.
    opened_at = models.DateTimeField()
    # The deadline is this plus the stream's `gap_timeout`. A redrive restarts it.
    clock_started_at = models.DateTimeField()
    # Or, if it is `of_head`, dismissed.
    skipped = models.BooleanField(db_default=False)
    closed_at = models.DateTimeField(null=True)
    of_head = models.BooleanField(db_default=False)
    # When the producer is next asked. Null until the first try.
    fetch_at = models.DateTimeField(null=True)
    # Tries in a row that brought nothing.
    fetch_failures = models.IntegerField(db_default=0)
    # The epoch and version at which the next try goes on.
    fetch_from = models.JSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="gap_one_of_each_kind", fields=["stream", "aggregate_id", "of_head"], condition=Q(closed_at=None)
            ),
            models.CheckConstraint(
                name="gap_state_matches_columns",
                condition=Q(one_of("state", [GapState.OPEN, GapState.TIMED_OUT]), first__isnull=False, closed_at=None)
                | Q(state=GapState.HELD.value, holder__isnull=False, closed_at=None)
                | Q(state=GapState.CLOSED.value, closed_at__isnull=False),
            ),
        ]
        indexes = [
            models.Index(name="gap_timer", fields=["stream", "clock_started_at"], condition=Q(state="open")),
            # Only for a query that says `id > 0`. Or, once it has been empty, a look-up by aggregate would scan it.
            models.Index(name="gap_list", fields=["id"], condition=Q(closed_at=None, id__gt=0)),
            # How long a stream's latest gaps took to fill.
            models.Index(name="gap_past", fields=["stream", "id"], condition=Q(state="closed")),
            models.Index(
                name="gap_of_head", fields=["stream", "aggregate_id"], condition=Q(of_head=True, closed_at=None)
            ),
            models.Index(
                name="gap_dismissed", fields=["stream", "aggregate_id"], condition=Q(of_head=True, skipped=True)
            ),
            models.Index(
                name="gap_unfetched", fields=["stream", "opened_at"], condition=Q(closed_at=None, fetch_at=None)
            ),
            models.Index(
                name="gap_fetch_due", fields=["stream", "fetch_at"], condition=Q(closed_at=None, fetch_at__isnull=False)
            ),
        ]


class Check(Scoped):
    """One comparison with what the producer has. It is the evidence for how far a stream is complete."""

    class Kind(StrEnum):
        HEADS = auto()
        CATCH_UP = auto()

    stream = KeyField()
    kind = KeyField()
    # How the heads came, such as "api" or "file".
    source = KeyField(db_default="")
    started_at = models.DateTimeField()
    # The moment that it speaks for.
    as_of = models.DateTimeField()
    # Null while it runs, and if its process died.
    ended_at = models.DateTimeField(null=True)
    same = models.BigIntegerField(db_default=0)
    behind = models.BigIntegerField(db_default=0)
    ahead = models.BigIntegerField(db_default=0)
    invalid = models.BigIntegerField(db_default=0)
    # How many of the aggregates that have a state it did not name.
    unlisted = models.BigIntegerField(db_default=0)
    # Why it did not finish. It then proves nothing.
    problem = models.TextField(db_default="")

    class Meta:
        indexes = [models.Index(name="check_latest", fields=["stream", "kind", "id"])]
