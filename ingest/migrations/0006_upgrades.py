import json
from typing import Any

from django.db import migrations, models

import ingest.models.fields

_EACH_STREAM = "INSERT INTO ingest_upgrade (stream, keeps_default_epoch) SELECT name, false FROM ingest_stream"
_UNNAMED = "SELECT name FROM ingest_stream WHERE policy -> 'fields' ->> 'epoch' IS NULL"
# An erasure deletes an aggregate's resets, and leaves its epochs.
_NOT_FROM_A_RESET = """
    SELECT 1 FROM (
        SELECT aggregate_id, epoch FROM ingest_event WHERE stream = %(stream)s AND reason <> 'erased'
        UNION ALL SELECT aggregate_id, epoch FROM ingest_projection WHERE stream = %(stream)s AND version IS NOT NULL
        UNION ALL SELECT aggregate_id, epoch FROM ingest_baseline WHERE stream = %(stream)s
        UNION ALL SELECT aggregate_id, epoch FROM ingest_decision WHERE stream = %(stream)s
    ) AS stored
    WHERE epoch > 0 AND NOT EXISTS (
        SELECT FROM ingest_decision WHERE stream = %(stream)s AND kind = 'reset'
        AND aggregate_id = stored.aggregate_id AND epoch = stored.epoch - 1
    ) LIMIT 1
"""
# A producer may also name the very epoch that a reset began.
_MAY_NAME_ONE = """
    SELECT body FROM ingest_event JOIN ingest_payload ON event_id = id
    WHERE ingest_event.stream = %(stream)s AND epoch > 0 AND position('"epoch"'::bytea IN body) > 0
"""


def _names_an_epoch(body: bytes) -> bool:
    try:
        return json.loads(body).get("epoch") not in (None, 0, "0")
    except (ValueError, AttributeError, RecursionError):
        return False


def find_default_epochs(apps: Any, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        cursor.execute(_UNNAMED)
        for (stream,) in cursor.fetchall():
            cursor.execute(_NOT_FROM_A_RESET, {"stream": stream})
            if not (found := bool(cursor.fetchone())):
                with editor.connection.chunked_cursor() as bodies:
                    bodies.execute(_MAY_NAME_ONE, {"stream": stream})
                    found = any(_names_an_epoch(bytes(body)) for (body,) in iter(bodies.fetchone, None))
            cursor.execute("UPDATE ingest_upgrade SET keeps_default_epoch = %s WHERE stream = %s", [found, stream])


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0005_replay_code_and_audit_incidents"),
    ]

    operations = [
        migrations.CreateModel(
            name="Upgrade",
            fields=[
                ("stream", ingest.models.fields.KeyField(primary_key=True, serialize=False)),
                ("keeps_default_epoch", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField(null=True)),
                ("reread_below", models.BigIntegerField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Rebuild",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream",
                        "aggregate_id",
                        "moved_to",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("stream", ingest.models.fields.KeyField()),
                ("aggregate_id", ingest.models.fields.KeyField()),
                ("moved_to", ingest.models.fields.KeyField()),
            ],
        ),
        migrations.RunSQL(_EACH_STREAM, migrations.RunSQL.noop),
        migrations.RunPython(find_default_epochs, migrations.RunPython.noop),
    ]
