"""A frozen process loses its transaction, and a living one that runs a user's slow code keeps it."""

import pytest
from django.db import Error, transaction

from ingest.db import outages, sql, time_limit
from ingest.models import Projection
from tests.support.engine import LATEST, event
from tests.support.replays import replay
from tests.support.service import eventually

pytestmark = pytest.mark.django_db(transaction=True)

SHOW = "SHOW idle_in_transaction_session_timeout"


def test_process_that_thaws_takes_the_end_of_its_transaction_for_an_outage():
    assert sql.run(SHOW) == [("15s",)]
    with pytest.raises(Error) as raised, transaction.atomic():
        sql.run("SET LOCAL idle_in_transaction_session_timeout = '1ms'")
        eventually(lambda: not sql.run("SELECT 1"))
    assert outages.is_away(raised.value)


def test_a_long_run_of_calls_speaks_to_the_server_between_them(monkeypatch, stopwatch, django_assert_num_queries):
    monkeypatch.setattr(time_limit, "time", stopwatch)
    with transaction.atomic(), time_limit.TimeLimit(5) as limit:
        for stopwatch.seconds, statements in ((0, 0), (4, 1), (4.5, 0), (9, 1)):
            with django_assert_num_queries(statements), limit.call():
                pass
        assert sql.run(SHOW) == [("20s",)]
    assert sql.run(SHOW) == [("15s",)]


def test_replay_allows_its_projector_all_of_its_timeout(inbox):
    stream = inbox(LATEST, 'projector = "tests.support.projectors:evaluate"', 'projector_timeout = "1m"')
    stream.send(event("a", 1, data={"code": f"__import__('ingest').db.sql.run('{SHOW}')[0][0]"}))
    replayed = Projection.objects.get(generation=replay(stream).generation)
    assert (stream.state("a"), replayed.state) == ("15s", "75s")
