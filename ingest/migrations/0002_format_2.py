from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="event",
            name="idempotency_key",
            field=models.BinaryField(null=True),
        ),
    ]
