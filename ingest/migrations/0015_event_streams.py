from django.db import migrations

from ingest.db import backfill

_ITS_STREAM = "(SELECT stream FROM ingest_event WHERE id = own.event_id)"


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("ingest", "0014_event_columns")]

    operations = [
        backfill.operation(
            table, f"UPDATE {table} AS own SET stream = {_ITS_STREAM} WHERE {{batch}} AND stream <> {_ITS_STREAM}"
        )
        for table in ("ingest_payload", "ingest_attempt")
    ]
