"""What an exchange costs, and that its shortcuts lose nothing."""

import psycopg
import pytest
from django.db import DataError, OperationalError, connection, transaction

from ingest.db import script as scripts
from ingest.db import sql
from ingest.db.script import scripted
from ingest.destinations import actions, claims, sender
from ingest.destinations.messages import Result
from ingest.models import Destination
from ingest.streams import configuration
from tests.support.engine import SEQUENCE, event
from tests.support.service import eventually

ECHO = "SELECT %(one)s::text, %(many)b::text[]"
TEXTS = ["", "NULL", None, "'; SELECT 1; --", '"}', "\\", "\\'", "%(one)s $1 %s", "a,b", " é\n😀"]


def exchange(cursor, *delivered):
    return sender.exchange(configuration(), "crm", [Result(one, "delivered") for one in delivered], cursor=cursor)


def another_connection():
    return psycopg.connect(**connection.get_connection_params(), autocommit=True)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("outcome", "claimed", "trips"), [("delivered", [3, 3], 1), ("server_error", [3], 2)])
def test_round_trips_of_an_exchange(wired, monkeypatch, outcome, claimed, trips):
    stream, sent, send = wired(SEQUENCE), [], scripts.Script.send
    stream.send(*(event(name, version) for name in "ab" for version in (1, 2, 3)))
    a, b = exchange(None, *exchange(None))
    monkeypatch.setattr(scripts.Script, "send", lambda *given: sent.append(1) or send(*given))
    second = sender.exchange(configuration(), "crm", [Result(a, "delivered"), Result(b, outcome)])
    assert ([one.revision for one in second], len(sent)) == (claimed, trips)
    assert connection.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE


def test_success_is_recorded_once_and_starts_nothing_after_a_pause(wired):
    stream = wired(SEQUENCE)
    stream.send(event("a", 1), event("a", 2), event("b", 1))
    flying = exchange(None)
    actions.pause("crm", "test")
    assert exchange(None, *flying) == []
    assert [one.attempts.count() for one in stream.deliveries.filter(state="delivered")] == [1, 1]


def test_success_ends_another_workers_run_of_failures(wired):
    wired(SEQUENCE).send(event("a", 1), event("b", 1))
    a, b = exchange(None)
    sender.exchange(configuration(), "crm", [Result(a, "server_error")])
    assert Destination.objects.get().failures_in_a_row == 1
    exchange(None, b)
    assert Destination.objects.get().failures_in_a_row == 0


@pytest.mark.django_db(transaction=True)
def test_exchange_after_psycopg_has_dropped_the_plans(wired):
    stream = wired(SEQUENCE)
    stream.send(*(event("a", version) for version in (1, 2, 3)))
    [second] = exchange(None, *exchange(None))
    with transaction.atomic():
        sql.run("SELECT 1", keep_plan=True)
        transaction.set_rollback(True)
    assert sql.run("SELECT name FROM pg_prepared_statements") == []
    assert [one.revision for one in exchange(None, second)] == [3]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("trusts_plans", [False, True])
def test_client_that_freezes_within_a_script_is_idle_and_shows_no_value(monkeypatch, trusts_plans):
    """PostgreSQL ends only a transaction that it counts as idle."""
    send, seen, pid = scripts._send, [], sql.run("SELECT pg_backend_pid()")[0][0]

    def freeze_first(pgconn, statement, *more):
        if statement == "SELECT 2":
            with another_connection() as other:
                activity = "SELECT state, query FROM pg_stat_activity WHERE pid = %s"
                expected = ("idle in transaction", "SELECT $1::text")
                seen.append(eventually(lambda: other.execute(activity, [pid]).fetchone(), expected))
        send(pgconn, statement, *more)

    with scripted() as script:
        script.add("SELECT 1", {})
    monkeypatch.setattr(scripts, "_send", freeze_first)
    with scripted(trusts_plans) as script:
        script.add("SELECT %(answer)s::text", {"answer": "private"})
        script.add("SELECT 2", {})
    assert seen


@pytest.mark.django_db(transaction=True)
def test_script_larger_than_the_sockets_buffers():
    large = "x" * (4 << 20)
    with scripted() as script:
        answers = [script.add("SELECT %(text)s::text", {"text": large}) for _ in range(3)]
    assert all(answer.rows == [(large,)] for answer in answers)


@pytest.mark.django_db(transaction=True)
def test_connection_that_ends_within_a_script_is_an_outage():
    with pytest.raises(OperationalError), scripted() as script:
        script.add("SELECT pg_terminate_backend(pg_backend_pid())::text", {})
        script.add("SELECT 1", {})
    connection.close_if_unusable_or_obsolete()
    assert sql.run("SELECT 1") == [(1,)]


def test_a_cursor_passes_finished_leases_and_misses_none_of_another_worker(wired):
    stream = wired('ordering = "none"', "concurrency = 2")
    stream.send(*(event(name, 1) for name in "abcdef"))
    ours, theirs = claims.Cursor(), claims.Cursor()
    a, b = exchange(ours)
    assert exchange(theirs) == []
    [c] = exchange(theirs, a)
    [d] = exchange(ours, b)
    [e] = exchange(ours, d)
    assert (ours.token, ours.id) == (c.token, e.delivery_pk)
    assert exchange(ours) == exchange(theirs) == []


def test_delivery_that_commits_behind_the_cursor_is_sent(wired, receiver, wait, monkeypatch):
    stream = wired(SEQUENCE)
    stream.send(event("late", 1))
    late = stream.deliveries.get()
    stream.deliveries.update(due_at=None)
    wait(seconds=1)
    stream.send(event("a", 1))

    def then_commit(*given, exchange=sender.exchange):
        claimed = exchange(*given)
        stream.deliveries.filter(pk=late.pk, state="pending", due_at=None).update(due_at=late.due_at)
        return claimed

    monkeypatch.setattr(sender, "exchange", then_commit)
    sender.Sender(configuration()).run()
    assert [one.message["aggregate_id"] for one in receiver.requests] == ["a", "late"]


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text_in_a_script(db, text):
    with scripted() as script:
        # The first is planned afresh, and the second is prepared.
        for _ in range(2):
            assert script.add(ECHO, {"one": text, "many": sql.Array("text", TEXTS)}).rows == [(text, TEXTS)]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("divisor", "error"), [(0, DataError), (1, KeyError)])
def test_failed_script_writes_nothing_and_the_next_one_works(wired, divisor, error):
    wired(SEQUENCE).send(event("a", 1), event("a", 2))
    [first] = exchange(None)
    with pytest.raises(error), scripted() as script:
        script.add("UPDATE ingest_destination SET paused = %(by)s", {"by": "operator"})
        script.send()
        raise KeyError(script.add("SELECT 1 / %(divisor)s::int", {"divisor": divisor}).rows)
    assert Destination.objects.get().paused == ""
    assert len(exchange(None, first)) == 1
