"""Format 1 kept the state in every event's delivery. Only those that may still be sent keep it."""

import psycopg

from tests.upgrade.conftest import load
from tests.upgrade.site import unstarted


def test_only_undelivered_rows_keep_their_state_and_attempts_know_their_stream(throwaway_servers, tmp_path, recorded):
    with unstarted(tmp_path, migrated=False) as site:
        load(site, recorded["at"])

        def query(statement):
            with psycopg.connect(site.service.env["DATABASE_URL"]) as database:
                return sorted(database.execute(statement))

        unsent = query(
            "SELECT id, stream, snapshot::text FROM ingest_delivery WHERE state <> 'delivered' AND NOT sends_state"
        )
        attempts = query(
            "SELECT a.id, stream FROM ingest_deliveryattempt AS a JOIN ingest_destination ON name = destination"
        )
        done = site.service.run("migrate")
        assert done.returncode == 0, done.stderr
        assert len(unsent) == 3
        assert query("SELECT delivery_id, stream, state::text FROM ingest_deliverysnapshot") == unsent
        assert query("SELECT id, stream FROM ingest_deliveryattempt") == attempts
