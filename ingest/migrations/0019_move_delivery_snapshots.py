from django.db import migrations

from ingest.db import backfill

# Dropping the column alone would free no space.
MOVE_SNAPSHOTS = """
    WITH kept AS (
        INSERT INTO ingest_deliverysnapshot (delivery_id, stream, state)
        SELECT id, stream, snapshot FROM ingest_delivery WHERE {batch} AND snapshot IS NOT NULL AND state <> 'delivered'
    )
    UPDATE ingest_delivery SET snapshot = NULL WHERE {batch} AND snapshot IS NOT NULL
"""
# A test message has no delivery.
NAME_STREAMS = """
    UPDATE ingest_deliveryattempt AS attempt SET stream = coalesce(
        (SELECT stream FROM ingest_delivery WHERE id = attempt.delivery_id),
        (SELECT stream FROM ingest_destination WHERE name = attempt.destination),
        ''
    ) WHERE {batch} AND stream IS NULL
"""


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("ingest", "0018_delivery_snapshots")]

    operations = [
        backfill.operation("ingest_delivery", MOVE_SNAPSHOTS),
        backfill.operation("ingest_deliveryattempt", NAME_STREAMS),
    ]
