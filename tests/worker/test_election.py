"""Which clock leads, and which workers count as running."""

import psycopg
import pytest
from django.db import connection
from django.utils import timezone

from ingest.models import Heartbeat
from ingest.store import heartbeats, rollbacks
from ingest.worker import loop, scheduler
from tests.support.engine import LATEST, event
from tests.support.service import eventually, url_of

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def other():
    """The connection of another process."""
    with psycopg.connect(url_of(connection.settings_dict["NAME"]), autocommit=True) as database:
        yield database


def beat_on(database, name):
    Heartbeat.objects.create(name=name, backend_pid=database.info.backend_pid, at=timezone.now())


def test_the_newest_clock_leads_until_it_freezes(other, wait):
    heartbeats.beat(heartbeats.CLOCK)
    assert heartbeats.is_elected()
    beat_on(other, heartbeats.CLOCK)
    heartbeats.beat(heartbeats.CLOCK)
    assert not heartbeats.is_elected()
    wait(seconds=9)
    assert heartbeats.is_elected()


def test_a_killed_clock_is_replaced_with_no_wait(other, wait):
    heartbeats.beat(heartbeats.CLOCK)
    beat_on(other, heartbeats.CLOCK)
    other.close()
    eventually(heartbeats.is_elected, seconds=5)


def test_a_clock_that_is_not_elected_runs_no_task(inbox, other):
    inbox(LATEST)
    runs = []
    clock = scheduler.Clock()
    clock.tasks = [scheduler.PeriodicTask(lambda: runs.append(1) or True, 1)]
    clock.tick()
    clock.tick()
    beat_on(other, heartbeats.CLOCK)
    clock.tick()
    assert runs == [1, 1]


def test_workers_are_counted_while_connected_and_the_last_heartbeat_is_kept(other, wait):
    beat_on(other, "apply")
    beat_on(other, "deliver")
    wait(seconds=1)
    heartbeats.beat("apply")
    assert (heartbeats.running("apply"), heartbeats.running("operate")) == (2, 0)
    other.close()
    eventually(lambda: heartbeats.running("apply"), 1)
    heartbeats.prune()
    assert sorted(Heartbeat.objects.values_list("name", flat=True)) == ["apply", "deliver"]


def test_an_idle_clock_leaves_the_rollback_counter_alone_until_an_event_comes(inbox, monkeypatch, stopwatch):
    stream, runs = inbox(LATEST), []
    monkeypatch.setattr(scheduler, "time", stopwatch)
    monkeypatch.setattr(rollbacks, "advance", lambda: runs.append(stopwatch.seconds))
    clock = scheduler.Clock()
    for stopwatch.seconds in (0, 5, 20, 40):
        clock.tick()
    stream.send(event("a", 1))
    clock.tick()
    assert runs == [0, 5, 40]


def test_a_clock_keeps_its_place_though_the_host_project_keeps_no_connection(other, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", 0)
    connection.close()
    with loop.database_or_later():
        heartbeats.beat(heartbeats.CLOCK)
    beat_on(other, heartbeats.CLOCK)
    with loop.database_or_later():
        found = heartbeats.is_elected(), heartbeats.running(heartbeats.CLOCK)
    connection.close()
    assert found == (False, 2)
