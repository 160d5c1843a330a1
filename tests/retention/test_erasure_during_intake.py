"""An event that is stored while its aggregate is being erased is emptied too, and is counted once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from ingest.erasure import erasures
from ingest.models import Payload
from tests.support.engine import LATEST, event


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("table", ["ingest_payload", "ingest_event"])
def test_an_event_that_arrives_just_before_a_table_is_emptied(inbox, table):
    stream, late = inbox(LATEST), [event("a", 2, card="4242")]
    stream.send(event("a", 1))

    def store():
        try:
            stream.store(late.pop())
        finally:
            connection.close()

    def store_first(execute, statement, *arguments):
        if late and statement.startswith(f'UPDATE "{table}"'):
            with ThreadPoolExecutor(1) as elsewhere:
                elsewhere.submit(store).result()
        return execute(statement, *arguments)

    with connection.execute_wrapper(store_first):
        erasures.erase(stream.name, "a", "tester", "asked to")
    erasures.second_pass()

    assert [bytes(body) for body in Payload.objects.values_list("body", flat=True)] == [b"", b""]
    assert stream.counts("pending", "applied", "discarded") == (0, 0, 2)
