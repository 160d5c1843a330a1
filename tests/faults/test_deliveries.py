"""Real delivery workers and handler processes."""

import psycopg
import pytest

from tests.support.engine import event
from tests.support.receiver import SECRET
from tests.support.service import VERIFY, eventually, frozen, kill

LEDGER = f'[streams.ledger]\nordering = "sequence"\n{VERIFY}\n'
HANDLER = """
import os, time
from django.db import connection
import ingest

def handle(message):
    row = [message["event"]["id"], message.idempotency_key]
    connection.cursor().execute("INSERT INTO handled VALUES (%s, %s)", row)
    name = message["aggregate_id"]
    if name == "invalid":
        raise ingest.Invalid("no such customer")
    if name == "raises":
        raise KeyError("plan")
    if name == "crashes":
        os._exit(1)
    if name == "hangs":
        time.sleep(60)
"""


def query(service, statement):
    with psycopg.connect(service.env["DATABASE_URL"]) as database:
        cursor = database.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_killed_worker_loses_nothing_and_a_hanging_receiver_delays_no_other(make_service, receiver):
    tables = (f"[destinations.{name}]\n{receiver.table('ledger', path='/' + name)}\n" for name in ("crm", "mail"))
    service = make_service(
        LEDGER + "".join(tables).replace("[destinations.mail]", '[destinations.mail]\naggregates = "b"')
    )
    service.start()
    receiver.answer = lambda message: receiver.over.wait() and 200 if message["event"]["id"] == "a-2" else 200
    service.send("ledger", *(event("a", version) for version in (3, 2, 1)))
    eventually(receiver.statuses, [200, None])
    service.send("ledger", event("b", 1))
    eventually(lambda: service.api("destinations/mail").json["counts"]["delivered"], 1)
    eventually(lambda: service.api("destinations/crm").json["counts"]["delivered"], 2)

    receiver.answer = lambda message: 200
    kill(*service.pids("work deliver"))
    # In place of waiting for the lease to run out.
    query(service, "UPDATE ingest_delivery SET due_at = now() WHERE token IS NOT NULL")
    eventually(lambda: receiver.delivered("a"), [1, 2, 3])
    keys = [request.headers["webhook-id"] for request in receiver.requests if request.message["event"]["id"] == "a-2"]
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize("env", [{}, {"REDIS_URL": "none"}], ids=["workers", "no-redis"])
def test_handlers_writes_commit_with_their_delivery_or_not_at_all(make_service, env):
    table = '[destinations.books]\nstream = "ledger"\nhandler = "books:handle"\ntimeout = "6s"\n'
    table += "retry = { attempts = 1 }\nconcurrency = 2"
    service = make_service(LEDGER + table, files={"books.py": HANDLER}, env=env).start()
    query(service, "CREATE TABLE handled (id text, key text)")
    failing = {"invalid": "validation_failed", "raises": "handler_error"}
    if not env:
        failing |= {"crashes": "handler_error", "hangs": "timeout"}
    service.send("ledger", *(event(name, 1) for name in failing), event("good", 2), event("good", 1))

    def letters():
        return {
            one["aggregate_id"]: one["reason"] for one in service.api("dead-letters?destination=books").json["items"]
        }

    eventually(letters, failing)
    eventually(lambda: service.api("destinations/books").json["counts"]["delivered"], 2)
    assert query(service, "SELECT id, left(key, 4) FROM handled") == [("good-1", "msg_"), ("good-2", "msg_")]


def test_a_spare_worker_delivers_while_the_only_worker_is_frozen(make_service, receiver):
    streams = f'[streams.ledger]\nordering = "sequence"\n{VERIFY}\n[destinations.books]\n{receiver.table("ledger")}'
    service = make_service(streams, env={"TEST_SIGNING": SECRET}).start()
    service.send("ledger", event("a", 1))
    eventually(lambda: service.api("destinations/books").json["counts"]["delivered"], 1)
    [worker] = service.pids("work deliver")
    with frozen(worker):
        service.send("ledger", event("a", 2), event("a", 3))
        eventually(lambda: receiver.delivered("a"), [1, 2, 3], seconds=90)
