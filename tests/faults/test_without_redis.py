"""Workers need no Redis, and use it whenever it is there."""

import subprocess

import psycopg
import redis

from consoleapp.embedded.folder import DataFolder
from tests.faults.test_workers import LEDGER, RULES
from tests.support.engine import event
from tests.support.receiver import SECRET
from tests.support.service import INORDER, VERIFY, eventually, kill

# Each call keeps its worker until the test says go.
MEETING = """
import os, pathlib, time

def project(state, event):
    folder = pathlib.Path(__file__).parent
    (folder / f"worker-{os.getpid()}").touch()
    while not (folder / "go").exists():
        time.sleep(0.02)
    return {"pid": os.getpid()}
"""


def test_four_workers_apply_at_once_without_redis(make_service):
    streams = f'[streams.plans]\nordering = "latest"\nprojector = "meeting:project"\nprojector_timeout = "2m"\n{VERIFY}'
    options = {"env": {"REDIS_URL": "none"}, "command": ("serve", "--workers", "4")}
    service = make_service(streams, files={"meeting.py": MEETING}, **options).start()
    eventually(lambda: service.api("health").json["workers"], 4, seconds=90)
    for number in range(4):
        service.send("plans", event(f"a{number}", 1))
        eventually(lambda: len(list(service.folder.glob("worker-*"))), number + 1)
    (service.folder / "go").touch()
    eventually(lambda: service.counts("plans")["applied"], 4)
    assert {service.state("plans", f"a{number}")["pid"] for number in range(4)} == set(service.pids("work apply"))
    assert service.errors == []


def test_workers_outlive_redis_and_register_again(make_service):
    service = make_service(LEDGER, files={"rules.py": RULES}).start()

    def registered():
        try:
            with redis.Redis.from_url(DataFolder(service.folder / "data").redis_url) as client:
                return client.scard("rq:workers")
        except redis.RedisError:
            return 0

    eventually(registered, 4, seconds=90)
    workers, server = service.pids("django work"), service.server_pid("redis")
    kill(server)
    service.send("ledger", event("a", 1))
    eventually(lambda: service.state("ledger", "a"))
    eventually(lambda: service.server_pid("redis") not in (0, server))
    eventually(registered, 4)
    assert (service.pids("django work"), service.errors) == (workers, [])


def test_a_clock_alone_does_all_the_work_and_outlives_a_crashing_projector(make_service, receiver):
    streams = f"{LEDGER}[destinations.books]\n{receiver.table('ledger')}"
    env = {"REDIS_URL": "none", "INORDER_SECRET_KEY": "k" * 64, "TEST_SIGNING": SECRET}
    web = make_service(streams, files={"rules.py": RULES}, env=env, command=("web", "--processes", "1"))
    assert web.run("migrate").returncode == 0
    web.start()
    with subprocess.Popen([*INORDER, "clock"], env=web.env, cwd=web.folder) as clock:
        try:
            web.send("ledger", event("a", 2), event("a", 1), event("b", 1, data={"crash": True}))
            eventually(lambda: receiver.delivered("a"), [1, 2], seconds=90)
            eventually(lambda: web.counts("ledger")["dead"], 1, seconds=90)
            assert clock.poll() is None
        finally:
            clock.terminate()
        assert clock.wait(60) == 0
    web.stop()
    with psycopg.connect(web.env["DATABASE_URL"], autocommit=True) as database:
        connected = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL"
        eventually(lambda: database.execute(connected).fetchone(), (1,))
