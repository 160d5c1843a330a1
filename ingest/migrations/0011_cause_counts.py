from django.db import migrations, models

# Format 1's `keep_for` could remove a letter that its cause still counted.
RECOUNT = """
    UPDATE ingest_cause AS cause SET count = coalesce(filed.amount, 0) FROM ingest_cause AS every LEFT JOIN (
        SELECT cause_id, count(*) AS amount FROM (
            SELECT cause_id FROM ingest_event WHERE filed_at IS NOT NULL
            UNION ALL SELECT cause_id FROM ingest_delivery WHERE filed_at IS NOT NULL
        ) AS letters GROUP BY cause_id
    ) AS filed ON filed.cause_id = every.id
    WHERE cause.id = every.id AND cause.count <> coalesce(filed.amount, 0)
"""
_RECOVERED = models.Q(~models.Q(state__in=["dead", "discarded"]), cause__isnull=False)


class Migration(migrations.Migration):
    dependencies = [("ingest", "0010_removed_events")]

    operations = [
        *(
            migrations.AddIndex(
                name, models.Index(name=f"{name}_recovered_by_cause", fields=["cause", "id"], condition=_RECOVERED)
            )
            for name in ("event", "delivery")
        ),
        migrations.RunSQL(RECOUNT, migrations.RunSQL.noop),
    ]
