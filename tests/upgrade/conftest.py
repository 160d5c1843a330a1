import json
import subprocess

import psycopg
import pytest
from psycopg.sql import SQL, Identifier

from consoleapp.embedded import programs
from tests.upgrade.samples import PLAIN_STREAMS
from tests.upgrade.site import FORMAT_1, unstarted

# All but the producers' times, the buckets of counts, and the two times that format 1 made deliveries' keys from.
_OWN_TIMES = """
    SELECT table_name, array_agg(column_name::text) FROM information_schema.columns
    JOIN information_schema.tables USING (table_schema, table_name)
    WHERE table_schema = 'public' AND table_type = 'BASE TABLE' AND data_type = 'timestamp with time zone'
      AND column_name NOT IN ('occurred_at', 'boundary')
      AND table_name NOT IN ('ingest_minutecount', 'ingest_causehour')
      AND (table_name, column_name) NOT IN (('ingest_event', 'received_at'), ('ingest_delivery', 'created_at'))
    GROUP BY 1
"""


@pytest.fixture(scope="session")
def recorded():
    return json.loads((FORMAT_1 / "recorded.json").read_text())


def load(site, recorded_at):
    """As if release 0.1.0 had just stopped, whenever the dump was written."""
    dump = (FORMAT_1 / "dump.sql").read_text().replace("RECEIVER", site.receiver.url)
    with psycopg.connect(site.service.env["DATABASE_URL"]) as database:
        for part in dump.split("\n\\.\n"):
            before, mark, rows = part.partition(" FROM stdin;")
            statements, _, table = before.rpartition("COPY ") if mark else (before, "", "")
            database.execute(statements)
            if mark:
                with database.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    copy.write(rows.removeprefix("\n"))
        database.execute("RESET search_path")
        shift = SQL("{0} = {0} + (now() - {1}::timestamptz)")
        for table, columns in database.execute(_OWN_TIMES).fetchall():
            changes = SQL(", ").join(shift.format(Identifier(column), recorded_at) for column in columns)
            database.execute(SQL("UPDATE {} SET {}").format(Identifier(table), changes))


def restore_from_a_backup(service):
    backup = service.folder / "backup"
    with psycopg.connect(service.env["DATABASE_URL"]) as database:
        major = database.info.server_version // 10000
    dump = [programs.installed_postgres()[major] / "pg_dump", "-Fc", "-f", backup, service.env["DATABASE_URL"]]
    subprocess.run(dump, check=True)
    for command in (["migrate"], ["restore", backup, "--replace"]):
        done = service.run(*command)
        assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module", params=["in place", pytest.param("restored", marks=pytest.mark.slow)])
def site(request, throwaway_servers, tmp_path_factory, recorded):
    """Today's code on the dump. `site.opened` has the records as they were before any test acted."""
    with unstarted(tmp_path_factory.mktemp("upgrade"), migrated=False) as site:
        load(site, recorded["at"])
        if request.param == "restored":
            restore_from_a_backup(site.service)
        site.service.start()
        site.opened = site.records(PLAIN_STREAMS)
        for destination in site.items("destinations"):
            assert bool(destination["paused"]) == (request.param == "restored")
            if destination["paused"]:
                site.api(f"destinations/{destination['name']}/resume", {"note": "restored"})
        yield site
