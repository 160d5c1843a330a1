from django.db import migrations, models

import ingest.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0002_format_2"),
    ]

    operations = [
        migrations.AddField(model_name="inboxentry", name="reuses", field=models.IntegerField(db_default=0)),
        migrations.AddField(
            model_name="inboxentry", name="aggregate_id", field=ingest.models.fields.KeyField(null=True)
        ),
    ]
