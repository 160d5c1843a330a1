import pytest

from ingest.alerts import evaluation, liveness
from ingest.alerts.watchdog import Watchdog
from ingest.models import Alert, Task
from ingest.store import counts, heartbeats, wake
from tests.support.engine import LATEST, event


def alerts():
    evaluation.watch()
    return sorted((one.kind, one.aggregate_id or one.process) for one in Alert.objects.filter(closed_at=None))


@pytest.mark.parametrize("fold", [counts.fold, lambda: None])
def test_silence_counts_from_activation_and_then_from_the_last_arrival(inbox, wait, fold):
    stream = inbox(LATEST, 'expect_every = "1h"')
    assert stream.policy.digest == inbox(LATEST).policy.digest
    for _ in range(3):  # never an event, a new one, a duplicate
        wait(minutes=59)
        assert alerts() == []
        wait(minutes=2)
        assert alerts() == [("silence", "")]
        stream.send(event("a", 1))
        fold()


def test_aggregate_is_hot_until_it_has_caught_up(inbox, wait):
    stream = inbox(LATEST)
    stream.store(*(event("hot", n + 1) for n in range(1000)), event("calm", 1))
    assert alerts() == []
    wait(minutes=2)
    assert alerts() == [("hot_aggregate", "hot")]
    Task.objects.earliest("pk").delete()
    assert alerts() == [("hot_aggregate", "hot")]
    stream.work()
    assert alerts() == []


def test_missing_workers_raise_an_alert_and_restarted_ones_do_not(inbox, wait, viewer):
    inbox(LATEST)
    heartbeats.beat("apply")  # once, as if it had then begun a long step
    monitor = liveness.Monitor()

    def after(seconds):
        wait(seconds=seconds)
        heartbeats.beat(heartbeats.CLOCK)
        monitor.check_all()
        return alerts()

    assert after(0) == after(50) == []
    heartbeats.beat("operate")
    assert after(20) == [("workers_down", "deliver")]
    for page in ("/", "/alerts"):
        assert "No deliver worker is running" in viewer.get(page).text
    heartbeats.beat("deliver")
    assert after(2) == []


def test_another_process_pages_for_a_dead_clock(inbox, paged, receiver, wait, client):
    for queue in wake.JOBS:
        heartbeats.beat(queue)
    inbox(LATEST)
    paged()
    heartbeats.beat(heartbeats.CLOCK)
    assert client.get("/readyz").json()["clock"] == "running"
    wait(hours=5)
    answer = client.get("/readyz")
    assert (answer.status_code, answer.json()["clock"]) == (200, "stopped")
    watchdog = Watchdog()
    watchdog.check()
    assert alerts() == []  # it has only just started, and so may the clock have
    for seconds in (60, 10):
        wait(seconds=seconds)
        watchdog.check()
    assert [one.message["alerts"][0]["title"] for one in receiver.requests] == ["The clock is not running"]
    heartbeats.beat(heartbeats.CLOCK)
    liveness.Monitor().check_all()
    assert alerts() == []


def test_an_outage_is_not_taken_for_a_dead_process(inbox, wait, monkeypatch, stopwatch):
    inbox(LATEST)
    monkeypatch.setattr(liveness, "time", stopwatch)
    monitor = liveness.Monitor()
    monitor.check_all()
    wait(minutes=5)
    stopwatch.seconds += 300
    monitor.check_all()
    assert alerts() == []
