from django.db import migrations

from ingest.db import backfill

_OF_REPLAY = "(SELECT stream FROM ingest_replay WHERE id = replay_id)"
# Where `keep_for` has removed the item, only the operation's filter may tell.
_OF_ITEM = """(
    SELECT coalesce(CASE WHEN action IN ('skip', 'extend') THEN (SELECT stream FROM ingest_gap WHERE id = item_id)
        ELSE (SELECT stream FROM ingest_letter WHERE id = item_id)
    END, filter ->> 'stream') FROM ingest_operation WHERE id = operation_id
)"""
_STREAMS = {
    "ingest_causehour": "(SELECT stream FROM ingest_cause WHERE id = cause_id)",
    "ingest_operationitem": _OF_ITEM,
    "ingest_replayevent": _OF_REPLAY,
    "ingest_replayfailure": _OF_REPLAY,
    "ingest_replayrow": _OF_REPLAY,
    "ingest_replayskip": _OF_REPLAY,
}


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("ingest", "0016_inbox_expiry")]

    operations = [
        backfill.operation(table, f"UPDATE {table} SET stream = coalesce({stream}, '') WHERE {{batch}} AND stream = ''")
        for table, stream in _STREAMS.items()
    ]
