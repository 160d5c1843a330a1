"""The outbox: each destination's deliveries, and every attempt to send them."""

from enum import StrEnum, auto

from django.db import models
from django.db.models import Q

from ingest.models.causes import DeadLetterFields, letter_indexes
from ingest.models.events import Event
from ingest.models.fields import UNCHECKED, UNINDEXED, ExactJSONField, KeyField, VersionField, one_of
from ingest.models.scoped import Scoped
from ingest.values.delivery import DeliveryState


class Destination(Scoped):
    """What all workers must agree on about one destination. Claims and results lock this row."""

    class Pause(StrEnum):
        OPERATOR = auto()
        AUTOMATIC = auto()

    name = KeyField(primary_key=True)
    stream = KeyField()
    policy = models.JSONField()
    digest = models.BigIntegerField()
    # Since when it has been missing from the streams file, and so has got no new deliveries.
    removed_at = models.DateTimeField(null=True)
    # Empty while it runs.
    paused = KeyField(default="")
    paused_at = models.DateTimeField(null=True)
    failures_in_a_row = models.IntegerField(default=0)
    probe_at = models.DateTimeField(null=True)
    probed_aggregate = KeyField(default="")
    # Set by Retry-After.
    quiet_since = models.DateTimeField(null=True)
    quiet_until = models.DateTimeField(null=True)
    # While all state is being resent: the aggregate id to go on from.
    resend_from = models.TextField(null=True)


class DeliveryPace(Scoped):
    """When a destination's `rate` next allows a request.

    Each claim replaces the row. If it were updated, every read would pass all the versions that an old snapshot keeps.
    """

    stream = KeyField()
    destination = KeyField()
    next_slot = models.DateTimeField()

    class Meta:
        indexes = [models.Index(name="deliverypace_latest", fields=["destination", "next_slot"])]


class Delivery(DeadLetterFields):
    """One event for one destination; or an aggregate's state, which is pending again with each change.

    Its id comes from the events' sequence, so that one id names any dead letter.
    """

    destination = KeyField()
    stream = KeyField()
    aggregate_id = KeyField()
    sends_state = models.BooleanField()
    # Null for a state with no event, such as a baseline.
    event = models.ForeignKey(Event, null=True, **UNINDEXED)
    external_id = KeyField()
    # The aggregate once the event was decided. A state delivery reads its state when it is sent.
    revision = models.BigIntegerField()
    version = VersionField(null=True)
    deleted = models.BooleanField()
    stale = models.BooleanField()
    # Its event was first sent as stale, and has been applied since. It has a key of its own.
    applied_late = models.BooleanField(db_default=False)
    # A state delivery's last known `origin`, for when the state's event has been removed.
    origin = ExactJSONField(null=True)
    # The replay that asked for it again, or 0.
    backfill = models.BigIntegerField(db_default=0)
    # For a state, how often an operator asked for it again. For an event, how many of its deliveries came back before.
    resends = models.IntegerField(db_default=0)
    # Set if it sends an event's own bytes, which a change of the destination's `send` does not alter.
    sends_original = models.BooleanField(db_default=False)
    # The unguessable part of the header by which a dead letter's message is known if it comes back, and when it did.
    redrive_token = models.UUIDField(null=True)
    returned_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()
    # When it last joined the backlog.
    owed_at = models.DateTimeField()
    processed_at = models.DateTimeField(null=True)
    # When it first died. A trigger fills it in, and a new state after a finished one clears it.
    died_at = models.DateTimeField(null=True)

    state = KeyField()
    trigger = KeyField()
    reason = KeyField(db_default="")
    error = models.TextField(db_default="")
    failures = models.IntegerField(db_default=0)
    # When it may next be claimed, which in flight is when its lease ends. Null behind an earlier delivery.
    due_at = models.DateTimeField(null=True)
    # Set while it is in flight. Only the holder of this number may record a result. Each claim's is higher.
    token = models.BigIntegerField(null=True)
    # The delivered one that woke it. Searches of its aggregate begin there, and pass none of the rows that have gone.
    follows = models.BigIntegerField(null=True)
    # It was discarded once, so later ones may have passed it.
    given_up = models.BooleanField(db_default=False)

    class Meta:
        constraints = [
            models.CheckConstraint(name="delivery_state_is_known", condition=one_of("state", DeliveryState)),
            models.CheckConstraint(
                name="delivery_due_only_while_owed",
                condition=one_of("state", ["pending", "retrying"]) | Q(due_at=None, token=None),
            ),
            models.UniqueConstraint(
                name="delivery_event_once",
                fields=["event", "destination", "applied_late", "backfill", "resends"],
                condition=Q(sends_state=False),
            ),
            models.UniqueConstraint(
                name="delivery_state_once",
                fields=["stream", "aggregate_id", "destination"],
                condition=Q(sends_state=True),
            ),
        ]
        indexes = [
            models.Index(
                name="delivery_due",
                fields=["destination", "due_at", "id"],
                condition=Q(due_at__isnull=False, token=None),
            ),
            models.Index(name="delivery_in_flight", fields=["destination", "token"], condition=Q(token__isnull=False)),
            # One aggregate's unfinished deliveries, in order.
            models.Index(
                name="delivery_unfinished",
                fields=["destination", "aggregate_id", "id"],
                condition=one_of("state", ["pending", "retrying", "dead"]),
            ),
            models.Index(
                name="delivery_oldest",
                fields=["destination", "owed_at"],
                condition=one_of("state", ["pending", "retrying"]),
            ),
            models.Index(
                name="delivery_letters_by_target",
                fields=["state", "destination", "id"],
                condition=one_of("state", ["dead", "discarded"]),
            ),
            *letter_indexes("delivery"),
        ]


class DeliverySnapshot(Scoped):
    """The state that an event's delivery sends, kept until it is delivered.

    It has a table of its own so that a claim, which rewrites the delivery's row, does not copy it.
    """

    delivery = models.OneToOneField(Delivery, primary_key=True, related_name="snapshot", **UNCHECKED)
    stream = KeyField()
    state = ExactJSONField()


class DeliveryAttempt(Scoped):
    """Append-only."""

    # Null for an operator's test message.
    delivery = models.ForeignKey(Delivery, null=True, related_name="attempts", **UNCHECKED)
    stream = KeyField()
    destination = KeyField()
    revision = models.BigIntegerField()
    outcome = KeyField()
    trigger = KeyField()
    at = models.DateTimeField()
    duration_ms = models.FloatField(null=True)
    status = models.IntegerField(null=True)
    detail = models.TextField(db_default="")
    # The start of the response's body, or a handler's traceback.
    response = models.TextField(db_default="")

    class Meta:
        indexes = [models.Index(name="deliveryattempt_recent", fields=["destination", "id"])]
