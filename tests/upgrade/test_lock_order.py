"""An upgrade's step that erases takes its locks in the order in which an erasure does, so the two cannot deadlock."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ingest.erasure import erasures
from ingest.models import Payload
from ingest.upgrade import steps
from tests.upgrade.samples import product
from tests.upgrade.test_steps import upgraded  # noqa: F401

LOCK = re.compile(r'FROM "ingest_(operation|replay|stream)" .* FOR UPDATE$')


@pytest.mark.parametrize("erased_id", ["product/prod_1", "test/product/prod_1"])
@pytest.mark.parametrize("steps_before", [0, 1])
def test_operations_are_locked_before_replays_and_the_stream(upgraded, erased_id, steps_before):  # noqa: F811
    stream = upgraded(product("evt_1", 1, "prod_1", "private"))
    for _ in range(steps_before):
        steps.step()
    erasures.erase(stream.name, erased_id, "ada", "asked for")
    orders = set()
    while steps.next_due():
        with CaptureQueriesContext(connection) as queries:
            steps.step()
        orders.add(tuple(dict.fromkeys(found[1] for query in queries if (found := LOCK.search(query["sql"])))))
    assert orders <= {(), ("operation", "replay", "stream")}
    assert not any(b"private" in bytes(body) for body in Payload.objects.values_list("body", flat=True))
