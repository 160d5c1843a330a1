"""What this release does with tables that release 0.1.0 left, before and while it migrates them."""

import pytest

from tests.upgrade.conftest import load, recorded  # noqa: F401 (a fixture)
from tests.upgrade.site import unstarted


@pytest.fixture
def service(throwaway_servers, tmp_path, recorded):  # noqa: F811
    with unstarted(tmp_path, migrated=False) as site:
        load(site, recorded["at"])
        yield site.service


def test_commands_ask_for_migrate_and_a_backup_still_works(service):
    (service.folder / "events.json").write_text('{"id": "new", "aggregate_id": "a", "version": 1}')
    for command in (["import", "ledger", "events.json"], ["letters"]):
        done = service.run(*command)
        assert "Traceback" not in done.stderr
        assert (done.returncode, "migrate`" in done.stderr) == (1, True)
    assert service.run("backup", "old.dump").returncode == 0


def test_serve_says_when_the_migration_begins_and_ends(service):
    service.start()
    assert service.log.index("Migrating the database") < service.log.index("The database is migrated")
