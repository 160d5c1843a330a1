import psycopg
import pytest
from django.db import Error, connection, transaction

from ingest.db import keepalive, outages, sql
from ingest.models import Projection
from tests.support.engine import LATEST, event
from tests.support.replays import replay
from tests.support.service import eventually, url_of

pytestmark = pytest.mark.django_db(transaction=True)


def test_idle_transaction_has_a_limit_and_its_process_nudges_it():
    def idle_since():
        [(at,)] = other.execute("SELECT state_change FROM pg_stat_activity WHERE pid = %s", [pid])
        return at

    with psycopg.connect(url_of(connection.settings_dict["NAME"]), autocommit=True) as other, transaction.atomic():
        [(pid, patience)] = sql.run("SELECT pg_backend_pid(), current_setting('idle_in_transaction_session_timeout')")
        before = idle_since()
        eventually(lambda: idle_since() > before)
    assert patience == "15s"


def test_process_that_thaws_takes_the_end_of_its_transaction_for_an_outage():
    with pytest.raises(Error) as raised, transaction.atomic():
        sql.run("SET LOCAL idle_in_transaction_session_timeout = '1ms'")
        eventually(lambda: not sql.run("SELECT 1"))
    assert outages.is_away(raised.value)


def test_nudge_starts_no_transaction_and_takes_no_snapshot():
    keepalive._nudge()
    with transaction.atomic():
        sql.run("SET LOCAL jit = off")
        keepalive._nudge()
        sql.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    keepalive._nudge()
    assert connection.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE


def test_replay_allows_its_projector_all_of_its_timeout(inbox):
    stream = inbox(LATEST, 'projector = "tests.support.projectors:evaluate"', 'projector_timeout = "1m"')
    code = "__import__('ingest').store.sql.run('SHOW idle_in_transaction_session_timeout')[0][0]"
    stream.send(event("a", 1, data={"code": code}))
    replayed = Projection.objects.get(generation=replay(stream).generation)
    assert (stream.state("a"), replayed.state) == ("15s", "75s")
