"""An erasure keeps senders out while it runs."""

import psycopg
import pytest
from django.db import connection, transaction

from ingest.erasure import erasures
from ingest.models import Destination
from tests.support.engine import LATEST, event
from tests.support.service import url_of


@pytest.mark.django_db(transaction=True)
def test_an_erasure_locks_every_destination_of_its_stream(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1))
    for name, of in (("billing", stream.name), ("search", stream.name), ("unrelated", "another")):
        Destination.objects.create(name=name, stream=of, policy={}, digest=0)
    with transaction.atomic(), psycopg.connect(url_of(connection.settings_dict["NAME"])) as other:
        erasures.erase(stream.name, "a", "tester", "asked to")
        free = other.execute("SELECT name FROM ingest_destination FOR UPDATE SKIP LOCKED").fetchall()
    assert free == [("unrelated",)]
