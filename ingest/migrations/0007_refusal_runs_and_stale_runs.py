from django.db import migrations, models

import ingest.models.fields

# Format 1 did not record how events came, so its last arrival stands for each way.
_SOURCES = """
    INSERT INTO ingest_total (stream, name, amount, changed_at)
    SELECT stream, source, 0, max(at) FROM (
        SELECT stream, changed_at AS at FROM ingest_total WHERE name = 'received'
        UNION ALL SELECT stream, at FROM ingest_tally WHERE name = 'received'
    ) AS received, unnest(ARRAY['source:http', 'source:direct']) AS source
    GROUP BY 1, 2 ON CONFLICT DO NOTHING
"""


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0006_upgrades"),
    ]

    operations = [
        migrations.CreateModel(
            name="StaleCursor",
            fields=[
                ("stream", ingest.models.fields.KeyField(primary_key=True, serialize=False)),
                ("event_pk", models.BigIntegerField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="refusal",
            name="run_count",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="refusal",
            name="run_started_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="refusal",
            name="runs",
            field=models.BigIntegerField(db_default=1),
        ),
        migrations.CreateModel(
            name="StaleRun",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream", "aggregate_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("stream", ingest.models.fields.KeyField()),
                ("aggregate_id", ingest.models.fields.KeyField()),
                ("epoch", models.BigIntegerField()),
                ("version", ingest.models.fields.VersionField()),
                ("length", models.IntegerField()),
                ("started_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("last_version", ingest.models.fields.VersionField()),
            ],
            options={
                "indexes": [models.Index(fields=["length"], name="stale_run_length")],
            },
        ),
        migrations.RunSQL(_SOURCES, migrations.RunSQL.noop),
    ]
