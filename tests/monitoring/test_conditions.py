import pytest

from ingest.alerts import evaluation, liveness
from ingest.alerts.watchdog import Watchdog
from ingest.models import Alert, Task
from ingest.reports import health
from ingest.store import counts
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


def test_missing_workers_raise_an_alert_and_restarted_ones_do_not(inbox, wait, monkeypatch, viewer):
    inbox(LATEST)
    listening = {"apply": 1, "deliver": 0, "operate": 0}
    monkeypatch.setattr(health, "listening_workers", listening.get)
    lookout = Watchdog(on_duty=True)

    def after(seconds):
        wait(seconds=seconds)
        liveness.clock_beat()
        lookout.look()
        return alerts()

    assert after(0) == after(50) == []
    listening["operate"] = 1
    assert after(20) == [("workers_down", "deliver")]
    for page in ("/", "/alerts"):
        assert "No deliver worker is running" in viewer.get(page).text
    listening["deliver"] = 1
    assert after(2) == []


def test_another_process_pages_for_a_dead_clock(inbox, paged, receiver, wait, client, monkeypatch):
    monkeypatch.setattr(health, "listening_workers", lambda work: 1)
    inbox(LATEST)
    paged()
    liveness.clock_beat()
    assert client.get("/readyz").json()["clock"] == "running"
    wait(hours=5)
    answer = client.get("/readyz")
    assert (answer.status_code, answer.json()["clock"]) == (200, "stopped")
    lookout = Watchdog(on_duty=False)
    lookout.look()
    assert alerts() == []  # it has only just started, and so may the clock have
    for seconds in (60, 10):
        wait(seconds=seconds)
        lookout.look()
    assert [one.message["alerts"][0]["title"] for one in receiver.requests] == ["The clock is not running"]
    liveness.clock_beat()
    assert alerts() == []
