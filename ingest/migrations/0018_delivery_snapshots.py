import django.db.models.deletion
from django.db import migrations, models

from ingest.models.fields import ExactJSONField, KeyField


class Migration(migrations.Migration):
    dependencies = [("ingest", "0017_remaining_streams")]

    operations = [
        migrations.AddField("deliveryattempt", "stream", KeyField(null=True)),
        # The column stays until its states have been moved.
        migrations.SeparateDatabaseAndState(state_operations=[migrations.RemoveField("delivery", "snapshot")]),
        migrations.CreateModel(
            "DeliverySnapshot",
            [
                (
                    "delivery",
                    models.OneToOneField(
                        "ingest.delivery",
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="snapshot",
                        serialize=False,
                    ),
                ),
                ("stream", KeyField()),
                ("state", ExactJSONField()),
            ],
        ),
    ]
