"""On a connection whose settings are a host project's."""

import pytest
from django.db import transaction

from ingest import audit
from ingest.db import sql
from tests.support.engine import LATEST, event

pytestmark = pytest.mark.django_db(transaction=True)


def setting():
    return sql.run("SHOW synchronous_commit")[0][0]


@pytest.fixture(params=[("off", "on"), ("local", "local"), ("remote_apply", "remote_apply")], ids=lambda pair: pair[0])
def expected(request, transactional_db):
    hosts, ours = request.param
    sql.run(f"SET synchronous_commit = {hosts}")
    yield ours
    left = setting()
    sql.run("RESET synchronous_commit")
    assert left == hosts


def test_an_acknowledged_event_is_durable(inbox, expected):
    stream = inbox(LATEST)
    with transaction.atomic():
        stream.store(event("a", 1))
        assert setting() == expected


def test_an_operators_action_is_durable(expected):
    with transaction.atomic():
        audit.record("ann", "pause", "why", stream="plans")
        assert setting() == expected


def test_what_kafka_offsets_and_deliveries_rest_on_is_durable(expected):
    with sql.brief():
        assert setting() == expected
