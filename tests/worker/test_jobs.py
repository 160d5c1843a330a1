import pytest

from ingest.store import wake
from ingest.worker import jobs
from ingest.worker.rq_worker import Listener
from tests.support.engine import LATEST, event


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
    def fail(*_):
        raise ValueError(secret)

    secret = "s3" + "cret"
    inbox(LATEST).store(event("a", 1))
    monkeypatch.setattr(jobs.batches, "drain", fail)
    wake.now(wake.APPLY, "plans")
    with Listener(wake.APPLY) as listener:
        assert listener.wait_and_run_job()
    [id] = queue.failed_job_registry.get_job_ids()
    assert f"{id} failed: ValueError" in caplog.text
    assert secret not in caplog.text + queue.fetch_job(id).latest_result().exc_string
