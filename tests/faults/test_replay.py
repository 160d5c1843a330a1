"""Replays and promotions on a real `serve`, under traffic and kills."""

import contextlib
import http.client
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.support.engine import event
from tests.support.receiver import SECRET
from tests.support.service import VERIFY, eventually, frozen

# Files beside it steer it. They name an event that has already applied live, so only a replay meets them.
RULES = """
import os, time
from pathlib import Path

def flag(name):
    return Path(__file__).with_name(name)

def history(state, event):
    if flag(f"crash-{event.id}").exists():
        os._exit(1)
    if flag(f"hold-{event.id}").exists():
        flag("held").write_text(str(os.getpid()))
    while flag(f"hold-{event.id}").exists():
        time.sleep(0.01)
    state = state or {"seen": [], "fixed": flag("fixed").exists()}
    return state | {"seen": [*state["seen"], event.data["n"]]}
"""
LEDGER = f'[streams.ledger]\nordering = "sequence"\nprojector = "rules:history"\n{VERIFY}\n'
ACCOUNTS = [f"a{index:02}" for index in range(30)]


def ledger(make_service, receiver, versions):
    streams = f"{LEDGER}[destinations.books]\n{receiver.table('ledger')}"
    service = make_service(streams, files={"rules.py": RULES}, env={"TEST_SIGNING": SECRET}).start()
    service.send("ledger", *(event(id, version + 1) for id in ACCOUNTS for version in range(versions)))
    eventually(lambda: service.counts("ledger")["applied"], len(ACCOUNTS) * versions)
    return service


def start(service):
    return f"replays/{service.api('replays', {'stream': 'ledger', 'destination': 'fixed'}).json['id']}"


def query(service, statement):
    with psycopg.connect(service.env["DATABASE_URL"]) as database:
        return database.execute(statement).fetchall()


@contextlib.contextmanager
def killed_at(service, event_id):
    (hold := service.folder / f"hold-{event_id}").touch()
    yield
    eventually((service.folder / "held").exists)
    service.kill()
    hold.unlink()
    (service.folder / "held").unlink()
    service.start()


def produce(service, sent, enough):
    """The next version of every account, again until it is acknowledged."""
    while not enough.wait(0.1):
        with contextlib.suppress(OSError, http.client.HTTPException):
            if service.post("ledger", [event(id, sent[-1] + 1) for id in ACCOUNTS]).status == 200:
                sent.append(sent[-1] + 1)


def test_kills_during_replay_and_promotion_under_traffic_lose_and_double_nothing(make_service, receiver):
    service = ledger(make_service, receiver, versions=10)
    service.api("destinations/books/pause", {})
    (service.folder / "fixed").touch()
    sent, enough = [10], threading.Event()
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        producer = pool.submit(produce, service, sent, enough)
        stack.callback(enough.set)
        with killed_at(service, "a20-5"):
            path = start(service)
        eventually(lambda: service.api(path).json["status"], "done", seconds=90)
        assert (service.api(path).json["diff"]["changed"], service.state("ledger", "a00")["fixed"]) == (30, False)

        # Once live has moved on, the promotion must fold this account again.
        eventually(lambda since=sent[-1]: len(service.state("ledger", "a20")["seen"]) > since + 1)
        with killed_at(service, "a20-5"):
            assert service.api(f"{path}/promote", {"note": "fixed"}).json["status"] == "promoting"
        eventually(lambda: service.api(path).json["status"], "promoted", seconds=90)
        eventually(lambda since=sent[-1]: sent[-1] > since + 1)
    producer.result()

    total = len(ACCOUNTS) * sent[-1]
    eventually(lambda: service.counts("ledger")["applied"], total)
    for id in ACCOUNTS:
        row = service.api(f"streams/ledger/aggregates/{id}").json
        assert (row["state"], row["revision"]) == ({"seen": list(range(1, sent[-1] + 1)), "fixed": True}, sent[-1] + 1)
    for rows in ("ingest_attempt_log WHERE outcome = 'applied'", "ingest_delivery"):
        assert query(service, f"SELECT count(*), count(DISTINCT event_id) FROM {rows}") == [(total, total)]


def test_event_that_kills_only_the_replay_fails_alone_and_blocks_promotion(make_service, receiver):
    service = ledger(make_service, receiver, versions=1)
    (service.folder / "crash-a00-1").touch()
    path = start(service)
    service.send("ledger", event("a07", 2))
    eventually(lambda: service.api(path).json["status"], "done", seconds=120)
    [failure] = service.api(f"{path}/failures").json["items"]
    assert (failure["event_id"], service.api(path).json["diff"]["same"]) == ("a00-1", 29)
    assert service.api(f"{path}/promote", {"note": "try"}).status == 409
    assert [service.state("ledger", id)["seen"] for id in ("a00", "a07")] == [[1], [1, 2]]
    assert (service.counts("ledger")["applied"], service.counts("ledger")["dead"]) == (31, 0)
    eventually(lambda: len(receiver.requests), 31)
    assert query(service, "SELECT count(*) FROM ingest_delivery") == [(31,)]


def test_promotion_whose_worker_freezes_is_taken_over(make_service, receiver):
    service = ledger(make_service, receiver, versions=1)
    path = start(service)
    eventually(lambda: service.api(path).json["status"], "done", seconds=90)
    service.send("ledger", event("a20", 2))
    eventually(lambda: service.state("ledger", "a20")["seen"], [1, 2])
    (hold := service.folder / "hold-a20-1").touch()
    service.api(f"{path}/promote", {"note": "fixed"})
    eventually((held := service.folder / "held").exists)
    with frozen(int(eventually(held.read_text))):
        hold.unlink()
        eventually(lambda: service.api(path).json["status"], "promoted", seconds=90)
    service.send("ledger", event("a20", 3))
    eventually(lambda: service.state("ledger", "a20")["seen"], [1, 2, 3])
