from django.db import migrations, models

import ingest.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0003_inbox_reuses"),
    ]

    operations = [
        migrations.AddField(model_name="destination", name="quiet_since", field=models.DateTimeField(null=True)),
        migrations.AddField(model_name="delivery", name="origin", field=ingest.models.fields.ExactJSONField(null=True)),
        migrations.AddField(model_name="delivery", name="applied_late", field=models.BooleanField(db_default=False)),
        migrations.RemoveConstraint(model_name="delivery", name="delivery_event_once"),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(
                name="delivery_event_once",
                fields=("event", "destination", "backfill", "applied_late"),
                condition=models.Q(sends_state=False),
            ),
        ),
    ]
