from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0004_late_deliveries"),
    ]

    operations = [
        migrations.AddField(
            model_name="replay",
            name="code",
            field=models.BigIntegerField(db_default=0, null=True),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                condition=models.Q(
                    ("action__in", ["database_rollback", "messages_lost", "reload_refused", "reload", "acknowledge"])
                ),
                fields=["action", "stream", "id"],
                name="audit_incidents",
            ),
        ),
    ]
