from django.db import migrations, models

import ingest.models.fields

_COPY = """
    INSERT INTO ingest_heartbeat (name, at) SELECT name, at FROM ingest_pulse WHERE name !~ '^import(ed)?:';
    INSERT INTO ingest_importhold (stream, clocks_start_at, last_batch_at)
    SELECT substring(name FROM ':(.*)'),
           max(at) FILTER (WHERE name ~ '^import:'), max(at) FILTER (WHERE name ~ '^imported:')
    FROM ingest_pulse WHERE name ~ '^import(ed)?:' GROUP BY 1
"""


class Migration(migrations.Migration):
    dependencies = [("ingest", "0012_plain_names")]

    operations = [
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", ingest.models.fields.KeyField()),
                ("backend_pid", models.IntegerField(db_default=0)),
                ("at", models.DateTimeField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("name", "backend_pid"), name="heartbeat_process")]
            },
        ),
        migrations.CreateModel(
            name="ImportHold",
            fields=[
                ("stream", ingest.models.fields.KeyField(primary_key=True, serialize=False)),
                ("clocks_start_at", models.DateTimeField(null=True)),
                ("last_batch_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RunSQL(_COPY),
        migrations.DeleteModel(name="Pulse"),
    ]
