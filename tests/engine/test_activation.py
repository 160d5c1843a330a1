"""Activating a streams file, however many streams it has and however many processes do it at once."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ingest.activation import activate
from ingest.models import Destination, KeyBackfill, PolicyChange, Stream
from tests.support.engine import SEQUENCE
from tests.support.service import VERIFY

TABLES = (Stream, Destination, PolicyChange, KeyBackfill)


@pytest.fixture
def write(settings, tmp_path, monkeypatch, receiver):
    """A file with so many streams, each with a destination."""
    monkeypatch.setenv("TEST_TOKEN", "a-token-for-the-tests")

    def write(amount):
        settings.INORDER_STREAMS = tmp_path / f"{amount}.toml"
        pair = "[streams.s{0}]\n{1}\n{2}\n[destinations.d{0}]\n{3}\n"
        pairs = (pair.format(n, SEQUENCE, VERIFY, receiver.table(f"s{n}")) for n in range(amount))
        settings.INORDER_STREAMS.write_text("".join(pairs))

    return write


def test_more_streams_take_no_more_statements(db, write):
    def statements(amount):
        write(amount)
        with CaptureQueriesContext(connection) as sent:
            activate()
        return len(sent)

    statements(1)
    assert statements(2) == statements(9)
    assert statements(9) < statements(10)
    assert [table.objects.count() for table in TABLES] == [10] * 4


def test_hosts_that_start_together_add_each_row_once(transactional_db, write):
    def start(_):
        try:
            connection.ensure_connection()
            together.wait()
            activate()
        finally:
            connection.close()

    write(3)
    together = Barrier(4)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(start, range(4)))
    assert [table.objects.count() for table in TABLES] == [3] * 4
