"""Numbers for the console, kept so that no screen has to scan."""

from django.db import models

from ingest.models.fields import KeyField


class CounterDelta(models.Model):
    """A change to a count. Batches append these and the clock folds them, so writers never queue on one row."""

    stream = KeyField()
    name = KeyField()
    amount = models.BigIntegerField()
    at = models.DateTimeField()


class Total(models.Model):
    pk = models.CompositePrimaryKey("stream", "name")
    stream = KeyField()
    name = KeyField()
    amount = models.BigIntegerField()
    changed_at = models.DateTimeField(null=True)


class MinuteCount(models.Model):
    pk = models.CompositePrimaryKey("stream", "minute", "name")
    stream = KeyField()
    minute = models.DateTimeField()
    name = KeyField()
    amount = models.BigIntegerField()


class Refusal(models.Model):
    """Requests that intake turned away: one row per stream, cause and hour, however many come."""

    # Empty for every unknown stream, whose names anyone can make up.
    stream = KeyField()
    outcome = KeyField()
    cause = models.TextField()
    hour = models.DateTimeField()
    count = models.BigIntegerField()
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    last_path = models.TextField()
    # A run is refusals with no accepted request between them. The size and start are the latest
    # run's, and null while there is only one.
    runs = models.BigIntegerField(db_default=1)
    run_count = models.BigIntegerField(null=True)
    run_started_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="refusal_bucket", fields=["hour", "stream", "outcome", "cause"])]


class Pulse(models.Model):
    """When a kind of process last showed that it is alive."""

    name = KeyField(primary_key=True)
    at = models.DateTimeField()
