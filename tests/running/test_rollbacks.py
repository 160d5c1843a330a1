"""A real service on a database that goes back in time, with no superuser."""

import shutil
import subprocess

import pytest

from tests.running.support import STREAMS, plan
from tests.support.clusters import cluster
from tests.support.service import eventually

pytestmark = pytest.mark.slow


class Scene:
    def __init__(self, make_service, receiver, primary, url):
        streams = f"{STREAMS}[destinations.books]\n{receiver.table('plans')}\nsend = 'state'\n"
        self.service = make_service(streams, env={"DATABASE_URL": url}, command=("serve", "--workers", "1"))
        self.receiver, self.server = receiver, primary

    def send(self, version):
        """Gives the revision that the receiver gets with it."""
        eventually(lambda: self.service.post("plans", plan(version)).status, 200)
        heard = self.receiver.requests
        return eventually(lambda: [one.message["revision"] for one in heard if one.message["version"] == version])[-1]

    def rollbacks(self):
        return self.server.sql("SELECT count(*) FROM ingest_auditentry WHERE action = 'database_rollback'")[0][0]

    def assert_noticed(self, version):
        assert self.send(version) > 10**12
        assert self.rollbacks() == 1
        assert self.server.sql("SELECT paused FROM ingest_destination") == [("",)]
        eventually(lambda: b"database_rollback" in self.service.api("alerts").body)
        assert self.service.stop() == 0


@pytest.fixture
def primary():
    with cluster() as made:
        yield made.create()


@pytest.fixture
def other():
    with cluster() as made:
        yield made


def test_a_lagging_replica_is_promoted_under_open_connections(make_service, receiver, primary, other):
    scene = Scene(make_service, receiver, primary, f"postgres://app@/app?host={primary.folder},{other.folder}")
    scene.service.start()
    primary.copy_to(other.data, "--write-recovery-conf")
    other.start()
    assert scene.send(1) == 1
    eventually(lambda: other.sql("SELECT state FROM ingest_delivery"), [("delivered",)])
    other.sql("ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()")
    eventually(lambda: primary.sql("SELECT count(*) FROM pg_stat_replication"), [(0,)])
    assert [scene.send(version) for version in range(2, 7)] == [2, 3, 4, 5, 6]

    primary.stop("immediate")
    # These connect while it is still a standby.
    eventually(lambda: scene.service.api("streams/plans/aggregates/a").status, 200)
    assert scene.service.post("plans", plan(7)).status == 503
    other.sql("SELECT pg_promote()")
    scene.server = other
    scene.assert_noticed(7)


def test_restarts_and_crashes_raise_no_alarm_but_a_snapshot_does(make_service, receiver, primary):
    scene, snapshot = Scene(make_service, receiver, primary, primary.url()), primary.folder / "snapshot"
    scene.service.start()
    assert scene.send(1) == 1
    for version, mode in ((2, "fast"), (3, "immediate")):
        primary.stop(mode)
        primary.start()
        assert scene.send(version) == version
    primary.copy_to(snapshot)
    assert (scene.send(4), scene.send(5), scene.rollbacks()) == (4, 5, 0)

    scene.service.stop()
    primary.stop()
    shutil.rmtree(primary.data)
    snapshot.rename(primary.data)
    primary.start()
    scene.service.start()
    scene.assert_noticed(6)


def test_a_plain_pg_restore_is_noticed_by_a_host_that_remembers_nothing(make_service, receiver, primary, other):
    before, dump = Scene(make_service, receiver, primary, primary.url()), primary.folder / "dump"
    assert before.service.run("migrate").returncode == 0
    primary.run("pg_dump", "-Fc", "-f", dump, primary.url())
    other.create().run("pg_restore", "-d", other.url(), dump)
    after = Scene(make_service, receiver, other, other.url())
    after.service.start()
    after.assert_noticed(1)


def test_an_embedded_data_folder_that_is_put_back_from_a_copy(make_service):
    service = make_service(STREAMS, embedded=True, env={"REDIS_URL": "none"})
    data, copy = service.folder / "data", service.folder / "copy"

    def floor():
        ask = "from ingest.models import Stream; print(Stream.objects.get().revision_floor)"
        return int(service.run("shell", "-v0", "-c", ask).stdout)

    assert service.run("migrate").returncode == 0
    subprocess.run(["cp", "-Rp", data, copy], check=True)
    assert floor() == 0
    shutil.rmtree(data)
    copy.rename(data)
    assert floor() > 10**12
