from typing import Any

from django.db import migrations, models

import ingest.models.fields

_BUSIEST = "SELECT stream FROM ingest_total WHERE name = 'received' ORDER BY amount DESC LIMIT 1"


def add_stream_columns(apps: Any, editor: Any) -> None:
    """A default fills a new column without a rewrite, so the busiest stream's rows are right at once."""
    with editor.connection.cursor() as cursor:
        cursor.execute(_BUSIEST)
        [busiest] = cursor.fetchone() or [""]
    for table in ("ingest_payload", "ingest_attempt"):
        editor.execute(f'ALTER TABLE {table} ADD stream text COLLATE "C" NOT NULL DEFAULT %s', [busiest])
        editor.execute(f"ALTER TABLE {table} ALTER stream DROP DEFAULT")


class Migration(migrations.Migration):
    dependencies = [("ingest", "0013_heartbeats")]

    operations = [
        # The new names stop release 0.1.0, which needs one column for all background work and the other for any action.
        migrations.AlterField("auditentry", "actor", models.TextField(db_column="actor_name")),
        migrations.AlterField("stream", "digest", models.BigIntegerField(db_column="policy_digest")),
        migrations.AddField("event", "attempt_id", models.BigIntegerField(null=True)),
        migrations.AddField("event", "attempt_at", models.DateTimeField(null=True)),
        migrations.AddField("event", "attempt_duration_ms", models.FloatField(null=True)),
        migrations.AddField("event", "attempt_outcome", ingest.models.fields.KeyField(null=True)),
        migrations.AddField("event", "attempt_trigger", ingest.models.fields.KeyField(null=True)),
        migrations.AddField("event", "attempt_detail", models.TextField(null=True)),
        migrations.AddField("event", "id_expires", models.BooleanField(db_default=False)),
        migrations.AddIndex(
            "event",
            models.Index(
                models.Func("external_id", function="hashtext"), name="event_by_id", condition=models.Q(id_expires=True)
            ),
        ),
        migrations.SeparateDatabaseAndState(
            database_operations=[migrations.RunPython(add_stream_columns)],
            state_operations=[
                migrations.AddField("payload", "stream", ingest.models.fields.KeyField()),
                migrations.AddField("attempt", "stream", ingest.models.fields.KeyField()),
                migrations.RenameModel("Attempt", "AttemptRow"),
                migrations.AlterModelTable("attemptrow", "ingest_attempt"),
                migrations.AlterField(
                    "attemptrow",
                    "event",
                    models.ForeignKey("ingest.event", models.DO_NOTHING, db_constraint=False, related_name="+"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stream", ingest.models.fields.KeyField()),
                ("outcome", ingest.models.fields.KeyField()),
                ("trigger", ingest.models.fields.KeyField()),
                ("at", models.DateTimeField()),
                ("duration_ms", models.FloatField(null=True)),
                ("detail", models.TextField(db_default="")),
                ("trace", models.TextField(db_default="")),
            ],
            options={"db_table": "ingest_attempt_log", "managed": False},
        ),
    ]
