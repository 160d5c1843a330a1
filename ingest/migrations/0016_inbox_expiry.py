from django.db import migrations, models

import ingest.models.fields

# The entries of dead letters that a redrive or an edit has claimed an id for.
_DETACH = """
    UPDATE ingest_inboxentry AS entry SET aggregate_id = '' FROM ingest_event AS event
    WHERE event.id = entry.event_id AND entry.aggregate_id IS NULL
      AND (entry.external_id <> event.external_id OR entry.variant = '' AND entry.received_at > event.received_at)
      AND event.id IN (
          SELECT event_id FROM ingest_attempt WHERE outcome NOT IN ('applied', 'stale', 'duplicate', 'parked')
          UNION SELECT replaced_by_id FROM ingest_event WHERE replaced_by_id IS NOT NULL
      )
"""


class Migration(migrations.Migration):
    dependencies = [("ingest", "0015_event_streams")]

    operations = [
        migrations.CreateModel(
            "StreamRemoval",
            [
                ("stream", ingest.models.fields.KeyField(primary_key=True, serialize=False)),
                ("revision_floor", models.BigIntegerField(default=0)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
        ),
        *(
            migrations.AddField(model, "stream", ingest.models.fields.KeyField(default=""), preserve_default=False)
            for model in ("causehour", "operationitem", "replayevent", "replayfailure", "replayrow", "replayskip")
        ),
        migrations.AddField("stream", "expired_to", models.BigIntegerField(db_default=0)),
        migrations.AddField("removedevent", "is_expired", models.BooleanField(db_default=False)),
        migrations.AddIndex(
            "removedevent",
            models.Index(
                name="removed_by_time", fields=["stream", "received_at"], condition=models.Q(is_expired=False)
            ),
        ),
        migrations.AddIndex(
            "removedevent",
            models.Index(
                name="removed_expired", fields=["stream", "aggregate_id"], condition=models.Q(is_expired=True)
            ),
        ),
        migrations.RemoveIndex("inboxentry", "inbox_removed"),
        migrations.RunSQL(_DETACH, migrations.RunSQL.noop),
        migrations.AddIndex(
            "inboxentry",
            models.Index(
                name="inbox_detached",
                fields=["stream", "aggregate_id", "event"],
                condition=models.Q(aggregate_id__isnull=False),
            ),
        ),
        migrations.AddIndex(
            "inboxentry",
            models.Index(
                name="inbox_expiry",
                fields=["stream", "received_at"],
                condition=models.Q(aggregate_id__isnull=False) | models.Q(event=0),
            ),
        ),
    ]
