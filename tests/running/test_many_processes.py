"""Separate processes on shared servers, each with a data folder of its own, as on separate hosts."""

import contextlib
import os
import random
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from consoleapp.embedded import servers
from consoleapp.embedded.scratch import environment
from tests.support.engine import event
from tests.support.service import INORDER, VERIFY, eventually

AGGREGATES, VERSIONS = [f"a{n}" for n in range(12)], range(1, 11)
PROJECTOR = "def project(state, event):\n    return {'seen': [*(state or {}).get('seen', []), event.data['n']]}\n"


def tables(name, receiver):
    stream = f'[streams.{name}]\nordering = "sequence"\nprojector = "books:project"\n{VERIFY}\n'
    return f"{stream}[destinations.{name}]\n{receiver.table(name, path='/' + name)}\n"


@pytest.fixture
def own_redis(throwaway_servers, tmp_path):
    with environment(REDIS_URL=None, INORDER_DATA=str(tmp_path / "redis")), servers.running():
        yield os.environ["REDIS_URL"]


@contextlib.contextmanager
def background(service, *commands):
    with (service.folder / "log").open("ab") as log:
        hosts = [service.env | {"INORDER_DATA": str(service.folder / secrets.token_hex(4))} for _ in commands]
        started = [
            subprocess.Popen([*INORDER, *command.split()], env=env, stdout=log, stderr=log)
            for command, env in zip(commands, hosts, strict=True)
        ]
    try:
        yield
        assert [process.poll() for process in started] == [None] * len(started), service.log
    finally:
        for process in started:
            process.terminate()
        for process in started:
            process.wait(60)


def result(name, doors, receiver):
    events = [event(aggregate, version) for aggregate in AGGREGATES for version in VERSIONS]
    sent = events + events[::4]
    random.Random(1).shuffle(sent)
    with ThreadPoolExecutor(6) as pool:
        receipts = list(pool.map(lambda n: doors[n % len(doors)].send(name, sent[n]), range(len(sent))))
    eventually(lambda: sum(r.path == f"/{name}" for r in receiver.requests) >= len(events), seconds=60)
    messages = [r.message for r in receiver.requests if r.path == f"/{name}"]
    eventually(lambda: doors[0].counts(name)["applied"], len(events))
    return {
        "receipts": [sum(receipt[kind] for receipt in receipts) for kind in ("accepted", "duplicates")],
        "counts": doors[0].counts(name),
        "states": {one: doors[0].state(name, one) for one in AGGREGATES},
        "sent": {one: [m["event"]["version"] for m in messages if m["aggregate_id"] == one] for one in AGGREGATES},
    }


@pytest.mark.slow
def test_two_webs_three_workers_and_two_clocks_agree_with_one_of_each(make_service, own_redis, receiver):
    streams, shared = tables("one", receiver) + tables("many", receiver), {"REDIS_URL": own_redis}
    options = {"files": {"books.py": PROJECTOR}, "command": ("web", "--processes", "1")}
    web = make_service(streams, env=shared, migrated=False, **options)
    assert "Set INORDER_SECRET_KEY" in web.run("web", "--port", str(web.port)).stderr
    web.env["INORDER_SECRET_KEY"] = secrets.token_hex(32)
    shared |= {name: web.env[name] for name in ("DATABASE_URL", "INORDER_SECRET_KEY")}
    intake = make_service(streams, env=shared, **options | {"command": ("web", "--processes", "2", "--intake-only")})

    web.launch()
    with background(web, "work apply", "work deliver", "clock"):
        eventually(lambda: web.log.count("Waiting for `inorder migrate`"), 4, seconds=90)
        assert web.run("migrate").returncode == 0
        eventually(web.is_ready, seconds=90)
        alone = result("one", [web], receiver)
        with background(web, "work apply", "work apply", "work deliver", "clock"):
            intake.start()
            eventually(lambda: listening(own_redis), 5, seconds=90)
            together = result("many", [web, intake], receiver)

    assert together == alone
    assert alone["states"] == {one: {"seen": list(VERSIONS)} for one in AGGREGATES}
    assert alone["sent"] == {one: list(VERSIONS) for one in AGGREGATES}
    closed = [intake.request("GET", path).status for path in ("/", "/sign-in", "/metrics", "/static/console/logo.svg")]
    assert {*closed, intake.api("streams").status} == {404}
    assert web.errors + intake.errors == []


def listening(url):
    with redis.Redis.from_url(url) as client:
        return client.scard("rq:workers")
