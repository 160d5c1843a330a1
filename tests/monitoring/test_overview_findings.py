import pytest
from django.utils import timezone

from ingest.models import Operation
from ingest.operations import control
from ingest.policies import pauses
from ingest.store import heartbeats, wake
from tests.console.pages import read
from tests.support.engine import LATEST, event


@pytest.mark.parametrize("hosted", [True, False])
def test_no_redis_is_no_fault_in_a_host_project(inbox, viewer, monkeypatch, hosted):
    inbox(LATEST).send(event("a", 1))
    heartbeats.beat(heartbeats.CLOCK)
    monkeypatch.setattr(wake, "queue", lambda work: None)
    monkeypatch.setattr("consoleapp.overview.attention.is_hosted", lambda: hosted)
    text = read(viewer, "/").text
    assert ("All clear" in text) == hosted
    assert "Not used" in text and "Away" not in text


def test_a_paused_operation_is_on_the_overview_until_it_is_cancelled(inbox, viewer):
    inbox(LATEST)
    fields = {"action": "redrive", "filter": {}, "total": 3, "needs_sample": False, "created_at": timezone.now()}
    pk = Operation.objects.create(status="running", **fields).pk
    assert f"/operations/{pk}" not in read(viewer, "/").links()
    control.pause(pk, "tester")
    page = read(viewer, "/")
    assert f"/operations/{pk}" in page.links() and "is paused" in page.text
    control.cancel(pk, "tester")
    assert f"/operations/{pk}" not in read(viewer, "/").links()


@pytest.mark.parametrize("changed", [True, False])
def test_resuming_says_whether_the_stream_is_now_applied(inbox, changed):
    stream = inbox(LATEST)
    stream.send(event("a", 1))
    pauses.pause_stream(stream.name, "tester")
    if changed:
        inbox('ordering = "sequence"', name=stream.name)
    assert pauses.resume_stream(stream.name, "tester") is not changed
