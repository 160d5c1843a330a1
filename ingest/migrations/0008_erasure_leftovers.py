from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0007_refusal_runs_and_stale_runs"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="inboxentry",
            index=models.Index(
                name="inbox_removed", fields=["stream", "aggregate_id"], condition=models.Q(aggregate_id__isnull=False)
            ),
        ),
        # Format 1 left digests and filters behind. The clock's second pass removes them.
        migrations.RunSQL("UPDATE ingest_erasure SET checked = false", migrations.RunSQL.noop),
    ]
