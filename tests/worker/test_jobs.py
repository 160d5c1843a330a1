from concurrent.futures import ThreadPoolExecutor

import pytest

from ingest.apply import claims, rounds
from ingest.store import wake
from ingest.worker import jobs, rq_worker
from ingest.worker.rq_worker import Listener
from tests.support.engine import LATEST, SEQUENCE, event
from tests.support.service import eventually


@pytest.fixture
def queue(db, settings, monkeypatch, request):
    """A queue that no other test's wake-ups reach."""
    name = f"inorder-{request.node.name}"
    monkeypatch.setitem(settings.RQ_QUEUES, name, settings.RQ_QUEUES["inorder-apply"])
    monkeypatch.setattr(wake, "queue_name", lambda work: name)
    return wake.queue(wake.APPLY)


def test_one_job_waits_and_is_named_for_its_work_and_stream(queue):
    wake.now(wake.APPLY, "shop.orders")
    wake.now(wake.APPLY, "plans")
    [job] = queue.jobs
    assert (job.id.rpartition("-")[0], job.func) == ("apply-shop-orders", jobs.apply)


def test_a_failed_job_quotes_no_payload(inbox, queue, monkeypatch, caplog):
    def fail(*_, **__):
        raise ValueError(secret)

    secret = "s3" + "cret"
    inbox(LATEST).store(event("a", 1))
    monkeypatch.setattr(jobs.rounds, "drain", fail)
    wake.now(wake.APPLY, "plans")
    with Listener(wake.APPLY) as listener:
        assert listener.wait_and_run_job()
    [id] = queue.failed_job_registry.get_job_ids()
    assert f"{id} failed: ValueError" in caplog.text
    assert secret not in caplog.text + queue.fetch_job(id).latest_result().exc_string


def test_a_worker_that_has_just_had_a_job_is_woken_without_another(queue, monkeypatch):
    monkeypatch.setattr(rq_worker, "_HINT_SECONDS", 5)
    wake.now(wake.APPLY, "plans")
    with Listener(wake.APPLY) as listener, ThreadPoolExecutor() as pool:
        assert (listener.wait_and_run_job(), listener.hint) == (True, None)
        # The hint that was left beside the job: it might have come after the worker's last look.
        assert (listener.wait_and_run_job(), listener.hint) == (True, "plans")
        waiting = pool.submit(listener.wait_and_run_job)
        eventually(lambda: queue.connection.info("clients")["blocked_clients"])
        wake.now(wake.APPLY, "orders")
        assert (waiting.result(), listener.hint, queue.count) == (True, "orders", 0)


def test_after_a_lull_a_worker_takes_jobs_again(queue, monkeypatch):
    monkeypatch.setattr(rq_worker, "_HINT_SECONDS", 0.01)
    wake.now()
    with Listener(wake.APPLY) as listener:
        assert [listener.wait_and_run_job() and listener.hint for _ in range(3)] == [None, "", None]
        wake.now()
        assert queue.count == 1
        assert listener.wait_and_run_job()
        assert queue.count == 0


@pytest.mark.parametrize("named", ["the idle one", "none that exists"])
def test_a_hint_for_another_stream_leaves_no_work_undone(inbox, named):
    idle, busy = inbox(LATEST), inbox(LATEST)
    busy.store(event("a", 1))
    first = idle.name if named == "the idle one" else "gone"
    assert rounds.drain({one.name: one.policy for one in (idle, busy)}, first=first)
    assert busy.state("a") == {"n": 1}


def test_a_round_asks_whether_to_stop_after_each_stream(inbox):
    streams = [inbox(SEQUENCE), inbox(SEQUENCE)]
    for stream in streams:
        stream.store(event("a", 1))
    assert not rounds.drain({one.name: one.policy for one in streams}, should_stop=lambda: True)
    assert sorted(stream.counts("pending") for stream in streams) == [(0,), (1,)]


def test_a_backlog_of_large_events_is_not_left_to_gather(inbox, monkeypatch):
    stream, pauses = inbox(LATEST), []
    stream.store(*(event(number, 1) for number in range(60)))
    monkeypatch.setattr(claims, "MAX_BYTES", 55 * max(stream.events.values_list("size", flat=True)))
    monkeypatch.setattr(rounds, "_BUSY", 1e-9)
    monkeypatch.setattr(rounds.time, "sleep", pauses.append)
    pace = rounds.Pace(7)
    pace.after_round(0, 1)
    assert rounds.drain({stream.name: stream.policy}, pace=pace)
    assert (7 in pauses, stream.counts("pending")) == (False, (0,))
