import subprocess
import tempfile
import time

import psutil
import psycopg

from tests.benchmarks import console_data, driving
from tests.support.service import INORDER, Service

EVENTS = 3_000_000

# The console benchmark's events, in the tables of release 0.1.0.
_FORMAT_1 = """
    INSERT INTO ingest_stream (
        name, policy, digest, "order", unsettled, read_under, activated_at, generation, pruned_to, prune_at, swept_to
    )
    SELECT DISTINCT stream, '{}'::jsonb, 0, '{}'::jsonb, false, 0, now(), 1, 0, now(), '' FROM seed;
    INSERT INTO ingest_total (stream, name, amount, changed_at) SELECT stream, 'received', count(*), now() FROM seed
    GROUP BY stream;
    INSERT INTO ingest_payload (event_id, body, headers)
    SELECT id, convert_to(rpad(body, 557), 'UTF8'), '{}' FROM arrival;
    INSERT INTO ingest_attempt (event_id, outcome, trigger, at, detail)
    SELECT id, state, 'first', at, error FROM arrival;
    INSERT INTO ingest_delivery (
        destination, stream, aggregate_id, sends_state, event_id, external_id, revision, version, snapshot, deleted,
        stale, created_at, owed_at, processed_at, state, trigger
    )
    SELECT 'books', stream, aggregate_id, false, id, external_id, number, version, data::json, false,
        false, at, at, at, 'delivered', 'first'
    FROM arrival WHERE aggregate_id = 'acct_hot' ORDER BY id;
    INSERT INTO ingest_deliveryattempt (delivery_id, destination, revision, outcome, trigger, at, status)
    SELECT id, destination, revision, 'delivered', 'first', processed_at, 200 FROM ingest_delivery ORDER BY id
"""
_STATES = "SELECT stream, state, count(*), sum(id) FROM ingest_event GROUP BY 1, 2 ORDER BY 1, 2"
_OF_ITS_STREAM = "SELECT count(*) FROM {} AS own JOIN ingest_event AS e ON (e.id, e.stream) = (event_id, own.stream)"
_SIZE = "SELECT pg_database_size(current_database())"


def run(scale):
    """`migrate` on 3,000,000 events that release 0.1.0 stored in three streams."""
    blocks = max(1, int(EVENTS * scale) // console_data.BLOCK)
    events = blocks * console_data.BLOCK
    with tempfile.TemporaryDirectory() as folder:
        service = Service(folder, "", migrated=False)
        try:
            load_format_1(service, blocks)
            before, [(size_before,)] = driving.query(service, _STATES), driving.query(service, _SIZE)
            seconds, peak = migrate(service)
            assert driving.query(service, _STATES) == before
            for table in ("ingest_payload", "ingest_attempt_log"):
                assert driving.query(service, _OF_ITS_STREAM.format(table)) == [(events,)], table
            [(size,)] = driving.query(service, _SIZE)
        finally:
            service.close()
    print(f"  {events:,} events in {seconds:.0f} s. Inorder used at most {peak >> 20} MiB of memory.")
    print(f"  The database went from {size_before >> 20:,} MiB to {size >> 20:,} MiB.")


def load_format_1(service, blocks):
    done = service.run("migrate", "ingest", "0001")
    assert done.returncode == 0, done.stderr
    with psycopg.connect(service.env["DATABASE_URL"], autocommit=True) as connection:
        console_data.load(connection, blocks, _FORMAT_1)
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")


def migrate(service):
    """Its seconds and its peak memory. Its progress is shown as it goes."""
    began, peak = time.monotonic(), 0
    command = [*INORDER, "migrate", "ingest", "--verbosity=0"]
    with subprocess.Popen(command, env=service.env, cwd=service.folder) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.1)
    assert process.returncode == 0
    return time.monotonic() - began, peak
