"""Poolers, encodings, and the defaults and neighbours that a hosted database comes with."""

import subprocess
import sys

import pytest

from tests.running.support import STREAMS, plan
from tests.support.clusters import cluster, pgbouncer
from tests.support.service import ROOT, eventually, free_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared_server():
    with cluster() as made:
        yield made.create()


@pytest.fixture
def server(shared_server):
    shared_server.sql("DROP DATABASE app WITH (FORCE)", "CREATE DATABASE app OWNER app", database="postgres")
    return shared_server


@pytest.fixture
def on(make_service):
    shared = {"REDIS_URL": "none", "INORDER_SECRET_KEY": "k" * 64}
    return lambda url, more="": make_service(STREAMS + more, env={"DATABASE_URL": url} | shared)


def in_host(service, *arguments):
    env = service.env | {"SECRET_KEY": "k" * 64, "STRIPE_WEBHOOK_SECRET": "whsec_example", "REDIS_URL": ""}
    env["DJANGO_SETTINGS_MODULE"] = "shop.settings"
    options = {"cwd": ROOT / "examples/subscriptions", "text": True, "capture_output": True, "timeout": 120}
    return subprocess.run([sys.executable, "manage.py", *arguments], env=env, **options)


def refused(done, cause):
    return done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


def test_every_process_refuses_a_pooler_in_transaction_mode(server, on):
    port = ("--port", str(free_port()))
    with pgbouncer(server, "pool_mode = transaction") as url:
        service = on(url)
        for command in (["check"], ["migrate"], ["serve", *port], ["web", *port], ["work", "apply"], ["clock"]):
            assert refused(service.run(*command), "session mode"), command
        for command in (["migrate"], ["check", "--deploy"], ["inorder", "activate"], ["inorder", "consume"]):
            assert refused(in_host(service, *command), "session mode"), command
    assert server.sql("SELECT to_regclass('django_migrations')") == [(None,)]


@pytest.mark.parametrize(
    "lines",
    [
        ["pool_mode = statement"],
        ["pool_mode = transaction", "default_pool_size = 1"],
        ["pool_mode = transaction", "server_round_robin = 1", "min_pool_size = 2"],
    ],
)
def test_other_ways_of_sharing_a_session_are_refused(server, on, lines):
    with pgbouncer(server, *lines) as url:
        assert refused(on(url).run("check"), "session mode")


def test_a_pooler_in_session_mode_works(server, on, receiver):
    with pgbouncer(server, "pool_mode = session", "default_pool_size = 50") as url:
        destination = receiver.table("plans", 'send = "events"')
        service = on(url, f"\n[destinations.crm]\n{destination}").start()
        service.send("plans", plan(1), plan(2))
        eventually(lambda: service.state("plans", "a"), {"n": 2})
        eventually(lambda: service.api("destinations/crm").json["counts"]["delivered"], 2)
        assert service.stop() == 0


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_another_encoding_is_refused(server, on, encoding):
    server.sql(f"CREATE DATABASE \"{encoding}\" OWNER app ENCODING '{encoding}' TEMPLATE template0")
    service = on(server.url(encoding))
    assert refused(service.run("migrate"), f"encoding is {encoding}")
    assert refused(in_host(service, "inorder", "clock"), f"encoding is {encoding}")


def test_check_says_that_it_could_not_reach_the_database(server, on):
    done = on(server.url(port=1)).run("check")
    assert (done.returncode, "database was not checked" in done.stdout) == (0, True)


def test_a_databases_own_defaults_change_nothing(server, on):
    defaults = {
        "synchronous_commit": "off",
        "statement_timeout": "'150ms'",
        "default_transaction_isolation": "serializable",
        "TimeZone": "'Asia/Kathmandu'",
        "DateStyle": "'SQL, DMY'",
        "search_path": "inbox",
    }
    server.sql(
        "CREATE SCHEMA inbox AUTHORIZATION app", *(f"ALTER DATABASE app SET {k} = {v}" for k, v in defaults.items())
    )
    service = on(server.url()).start()
    service.send("plans", plan(1) | {"occurred_at": "2020-02-03T04:05:06Z"})
    eventually(lambda: service.state("plans", "a"), {"n": 1})
    assert b"2020-02-03T04:05:06" in service.api("events?stream=plans").body
    ask = f"from ingest.db import sql; print([sql.run('SHOW ' + name)[0][0] for name in {list(defaults)[:3]}])"
    assert service.run("shell", "-v0", "-c", ask).stdout.strip() == "['on', '0', 'read committed']"
    assert refused(in_host(service, "inorder", "clock"), "default_transaction_isolation is serializable")


def test_backup_and_restore_leave_the_admins_things_alone(server, on, tmp_path):
    server.sql(
        "CREATE EXTENSION pg_stat_statements",
        "CREATE VIEW slowest AS SELECT * FROM pg_stat_statements",
        "CREATE TABLE notes AS SELECT 'old' AS note",
        "GRANT SELECT ON notes TO app",
        "CREATE PUBLICATION everything",
    )
    service, new, whole = on(server.url()), tmp_path / "new", server.folder / "whole"
    assert service.run("migrate").returncode == 0
    own = ("CREATE EXTENSION citext", "CREATE SCHEMA books", "CREATE TABLE books.entry AS SELECT 'kept'::citext")
    server.sql(*own, user="app")
    # As release 0.1.0 made its backups.
    server.run("pg_dump", "-Fc", "--no-blobs", "-f", whole, server.url())
    server.sql("CREATE SCHEMA vault", "CREATE TABLE vault.secret (id serial)", "UPDATE notes SET note = 'new'")
    assert (done := service.run("backup", new)).returncode == 0, done.stderr

    for file in (new, whole):
        server.sql("DELETE FROM books.entry")
        done = service.run("restore", file, "--replace")
        assert "not Inorder's: public.notes." in done.stdout, done.stderr
        assert server.sql("SELECT * FROM books.entry, notes") == [("kept", "new")]
    server.sql("CREATE DATABASE elsewhere OWNER app")
    assert (done := on(server.url("elsewhere")).run("restore", whole)).returncode == 0, done.stderr
    assert server.sql("SELECT citext, name FROM books.entry, ingest_stream", database="elsewhere") == [
        ("kept", "plans")
    ]
    assert server.sql("SELECT action FROM ingest_auditentry", database="elsewhere") == [("restore_backup",)]

    server.sql("CREATE DATABASE apart OWNER app", "ALTER DATABASE apart SET search_path = inbox")
    assert refused(on(server.url("apart")).run("restore", new), "search_path (inbox)")
