from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0008_erasure_leftovers"),
    ]

    operations = [
        migrations.CreateModel(
            name="History",
            fields=[
                ("id", models.SmallIntegerField(db_default=1, primary_key=True, serialize=False)),
                ("location", models.TextField()),
                ("token", models.UUIDField()),
                ("counter", models.BigIntegerField(db_default=0)),
            ],
        ),
        migrations.AddField(
            model_name="kafkapartition",
            name="next_offset",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="kafkapartition",
            name="must_rewind",
            field=models.BooleanField(db_default=False),
        ),
        migrations.RunSQL("UPDATE ingest_kafkapartition SET next_offset = stored_offset + 1", migrations.RunSQL.noop),
    ]
