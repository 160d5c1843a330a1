from django.db import migrations, models

import ingest.models.fields

# Format 1 kept no trace of what `keep_for` removed. An aggregate that was written more often than it has applied
# events has lost some, and nobody knows which.
_MARK_REMOVED = """
    INSERT INTO ingest_removedevent (stream, aggregate_id, epoch, version, received_at)
    SELECT p.stream, aggregate_id, epoch, version, updated_at
    FROM ingest_projection AS p JOIN ingest_stream AS s ON s.name = p.stream AND s.generation = p.generation
    WHERE s.policy ->> 'ordering' = 'latest' AND version IS NOT NULL
      AND s.name IN (SELECT stream FROM ingest_policychange WHERE policy ->> 'keep_for' IS NOT NULL)
      AND revision > (
          SELECT count(*) FROM ingest_event
          WHERE stream = p.stream AND aggregate_id = p.aggregate_id AND state = 'applied'
      )
"""


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0009_rollbacks"),
    ]

    operations = [
        migrations.CreateModel(
            name="RemovedEvent",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream",
                        "aggregate_id",
                        "epoch",
                        "version",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("stream", ingest.models.fields.KeyField()),
                ("aggregate_id", ingest.models.fields.KeyField()),
                ("epoch", models.BigIntegerField()),
                ("version", ingest.models.fields.VersionField()),
                ("fingerprint", models.BinaryField(null=True)),
                ("occurred_at", models.DateTimeField(null=True)),
                ("received_at", models.DateTimeField()),
            ],
        ),
        migrations.RunSQL(_MARK_REMOVED, migrations.RunSQL.noop),
    ]
