"""Keeps look-ups by aggregate off the index that lists gaps."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ingest", "0024_queue_statistics")]

    operations = [
        migrations.RemoveIndex("gap", "gap_list"),
        migrations.AddIndex(
            "gap", models.Index(name="gap_list", fields=["id"], condition=models.Q(closed_at=None, id__gt=0))
        ),
    ]
