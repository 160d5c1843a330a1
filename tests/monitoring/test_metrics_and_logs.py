import json
import logging
import re
from pathlib import Path

import pytest
from django.db import DatabaseError, connection, transaction
from prometheus_client.parser import text_string_to_metric_families

from consoleapp.logs import Lines
from ingest import processes
from ingest.store import heartbeats
from tests.support.engine import LATEST, SEQUENCE, event
from tests.support.people import bearer

DOCS = Path(__file__).parents[2] / "docs/reference"


def test_metrics_give_the_true_numbers_under_bounded_labels(inbox, paged, receiver, wait):
    ledger = inbox(SEQUENCE, name="ledger")
    inbox.configure("destinations.books", receiver.table("ledger"))
    paged()
    scraper = bearer("viewer")

    def scrape():
        families = text_string_to_metric_families(scraper.get("/metrics").text)
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    heartbeats.beat(heartbeats.CLOCK)
    empty = scrape()
    ledger.send(event("a", 1), event("a", 1), event("b", 2), b"not JSON")
    ledger.deliver()
    ledger.send(event("a", 2))
    wait(minutes=1)
    ledger.store(event("c", 1))
    wait(minutes=1)
    found = scrape()
    assert found.keys() == empty.keys()
    expected = {
        ("inorder_events_received_total", "ledger"): 6,
        ("inorder_event_outcomes_total", "duplicate", "ledger"): 1,
        ("inorder_dead_letters", "ledger"): 1,
        ("inorder_gaps", "open", "ledger"): 1,
        ("inorder_oldest_waiting_seconds", "ledger"): 120,
        ("inorder_delivery_outcomes_total", "books", "delivered", "ledger"): 1,
        ("inorder_deliveries_owed", "books", "ledger"): 1,
        ("inorder_clock_up",): 0,
    }
    assert {key: found[key] for key in expected} == expected
    assert (empty["inorder_clock_up",], empty["inorder_lag_seconds", "ledger"]) == (1, 0)
    assert found["inorder_lag_seconds", "ledger"] >= 60
    names, manual = {key[0] for key in found}, (DOCS / "monitoring.md").read_text()
    assert set(re.findall(r"inorder_\w+", (DOCS / "alert-rules.yml").read_text())) <= names
    assert [name for name in names if f"`{name.removeprefix('inorder_')}`" not in manual] == []


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer "}, {"Authorization": "Bearer wröng"}])
def test_metrics_refuse_a_stranger(inbox, client, headers):
    inbox(LATEST)
    assert client.get("/metrics", headers=headers).status_code == 401


def lines(caplog):
    written = [Lines().format(record) for record in caplog.records]
    assert "s3cret" not in "".join(written)
    assert "\n" not in "".join(written)
    return list(map(json.loads, written))


@pytest.mark.parametrize(
    ("statement", "state"),
    [
        ("SELECT 's3cret'::int", "22P02"),
        ("INSERT INTO ingest_importhold (stream) VALUES ('s3cret'), ('s3cret')", "23505"),
    ],
)
def test_log_holds_no_value_that_postgresql_quotes(db, caplog, statement, state):
    with pytest.raises(DatabaseError, match="s3cret") as raised, transaction.atomic():
        connection.cursor().execute(statement)
    logging.getLogger("library").error("It failed: %s", raised.value, exc_info=raised.value)
    [line] = lines(caplog)
    assert f"SQLSTATE {state}" in line["message"]
    assert __file__ in line["traceback"]


def test_log_holds_no_message_of_a_crash(caplog):
    with pytest.raises(SystemExit), processes.logged():
        raise RuntimeError("s3cret") from KeyError("s3cret")
    [line] = lines(caplog)
    assert (line["level"], line["error"]) == ("critical", "RuntimeError")
    assert "KeyError" in line["traceback"]


def test_log_holds_no_path_of_a_failed_request(db, client, caplog, monkeypatch):
    monkeypatch.setattr("ingest.sources.http.requests.configuration", lambda: {}["s3cret"])
    client.raise_request_exception = False
    assert client.post("/in/s3cret").status_code == 500
    assert [line["message"] for line in lines(caplog)] == ["Internal Server Error: /in/<path:stream>"]
