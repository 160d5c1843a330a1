"""A stream that release 0.1.0 wrote can be removed whole, beside a running service."""

import re
import subprocess

import psycopg
import pytest

from consoleapp.embedded import programs
from ingest.retention import streams
from tests.support.engine import event
from tests.support.service import eventually
from tests.upgrade.conftest import load
from tests.upgrade.site import unstarted

pytestmark = pytest.mark.slow


def tables_naming(url, text):
    with psycopg.connect(url) as database:
        pg_dump = programs.installed_postgres()[database.info.server_version // 10000] / "pg_dump"
    dump = subprocess.run([pg_dump, "--data-only", url], check=True, capture_output=True, text=True).stdout
    return {table for table, rows in re.findall(r"^COPY public\.(\w+)(.*?)^\\\.$", dump, re.M | re.S) if text in rows}


def test_every_old_row_gets_its_stream_and_goes_with_it(throwaway_servers, tmp_path, recorded):
    with unstarted(tmp_path, migrated=False) as site:
        service, url = site.service, site.service.env["DATABASE_URL"]
        load(site, recorded["at"])
        file = service.folder / "streams.toml"
        tables = re.split(r"^(?=\[)", file.read_text(), flags=re.M)
        file.write_text("".join(table for table in tables if not re.match(r"\[\w+\.ledger", table)))
        service.start()
        with psycopg.connect(url) as database:
            # These may be about the installation.
            for table in {model._meta.db_table for model in streams.tables()} - {"ingest_alert", "ingest_refusal"}:
                assert database.execute(f"SELECT * FROM {table} WHERE stream = ''").fetchall() == [], table
        for operation in site.items("operations"):
            if operation["status"] in ("running", "paused", "stopped"):
                site.api(f"operations/{operation['id']}/cancel", {})
        assert len(tables_naming(url, "ledger")) > 15

        done = service.run("remove_stream", "ledger", "--yes")
        assert done.returncode == 0, done.stderr
        assert tables_naming(url, "ledger") == {"ingest_auditentry", "ingest_streamremoval"}
        assert site.post("plans", event("after", 1)) == (1, 0, 0)
        eventually(lambda: service.state("plans", "after"))
        assert site.items("audit")[0]["action"] == "remove_stream"
        assert not service.errors
