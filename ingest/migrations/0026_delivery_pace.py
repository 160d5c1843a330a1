"""Keeps a claim of deliveries from passing the old rows that another client's snapshot holds."""

from django.db import migrations, models

from ingest.models.fields import KeyField

_COPY = """
    INSERT INTO ingest_deliverypace (stream, destination, next_slot)
    SELECT stream, name, next_slot FROM ingest_destination WHERE next_slot IS NOT NULL
"""


class Migration(migrations.Migration):
    dependencies = [("ingest", "0025_gap_list")]

    operations = [
        migrations.AddField(model_name="delivery", name="follows", field=models.BigIntegerField(null=True)),
        migrations.CreateModel(
            name="DeliveryPace",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stream", KeyField()),
                ("destination", KeyField()),
                ("next_slot", models.DateTimeField()),
            ],
            options={"indexes": [models.Index(name="deliverypace_latest", fields=["destination", "next_slot"])]},
        ),
        migrations.RunSQL(_COPY, migrations.RunSQL.noop),
        migrations.RemoveField(model_name="destination", name="next_slot"),
    ]
