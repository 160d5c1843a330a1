from django.db import migrations, models

# In format 1 an event that arrived during its aggregate's erasure could be marked erased, and keep its payload.
_EMPTY_ERASED_PAYLOADS = """
    UPDATE ingest_payload SET body = '', headers = '{}' WHERE body <> '' AND event_id IN (
        SELECT id FROM ingest_event WHERE state = 'discarded' AND reason = 'erased'
    )
"""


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
        migrations.RunSQL(_EMPTY_ERASED_PAYLOADS, migrations.RunSQL.noop),
    ]
