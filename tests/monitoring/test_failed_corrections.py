"""A correction that cannot be folded leaves no dead letter, so it has an alert of its own."""

import pytest

from ingest.aggregates import baselines, corrections
from ingest.alerts import acknowledgements, evaluation
from ingest.apply import claims, leases
from ingest.erasure import erasures
from ingest.models import Alert, Task
from tests.support import projectors
from tests.support.engine import SEQUENCE, event


@pytest.fixture
def broken(inbox):
    """Its projector no longer takes the last event of either aggregate."""
    stream = inbox(SEQUENCE, name="ledger")
    projectors.FIXED.add("fix")
    for name in "ab":
        stream.send(event(name, 1), event(name, 2), event(name, 3, data={"needs": "fix"}))
    projectors.FIXED.clear()
    return stream


def failed(stream):
    stream.work()
    evaluation.watch()
    return sorted(Alert.objects.filter(closed_at=None, kind="refold_failed").values_list("aggregate_id", flat=True))


def withdraw(stream, id):
    corrections.withdraw(stream.event(id).pk, "tester", "a mistake")


def test_alert_stays_until_the_correction_succeeds(broken, viewer):
    for _ in range(2):
        withdraw(broken, "a-1")
        assert failed(broken) == ["a"]
    broken.send(event("a", 4))
    assert failed(broken) == ["a"]
    assert "1 correction failed in ledger" in viewer.get("/").text
    assert "aggregate?id=a" in viewer.get("/alerts/mend/refold_failed/ledger", follow=True).text
    projectors.FIXED.add("fix")
    withdraw(broken, "a-1")
    assert (failed(broken), broken.seen("a")) == ([], [2, 3, 4])


@pytest.mark.parametrize("names", ["a", "ab"])
def test_baseline_that_failed_can_be_set_again(broken, names):
    items = [{"aggregate_id": name, "version": 2, "state": {"seen": [0]}} for name in names]
    baselines.set_baselines("ledger", items, "tester")
    assert (failed(broken), broken.seen("a")) == (list(names), [1, 2, 3])
    projectors.FIXED.add("fix")
    assert baselines.set_baselines("ledger", items, "tester") == len(names)
    assert (failed(broken), broken.seen("a")) == ([], [0, 3])
    assert baselines.set_baselines("ledger", items, "tester") == 0


def test_acknowledging_or_erasing_ends_it_and_a_new_failure_opens_it_again(broken):
    withdraw(broken, "a-1")
    assert failed(broken) == ["a"]
    seen = Alert.objects.get().pk
    withdraw(broken, "b-1")
    assert failed(broken) == ["a", "b"]
    acknowledgements.acknowledge_group(seen, "tester", up_to=seen)
    assert failed(broken) == ["b"]
    erasures.erase("ledger", "b", "tester", "asked to")
    withdraw(broken, "a-1")
    assert failed(broken) == ["a"]
    acknowledgements.acknowledge(Alert.objects.get(closed_at=None).pk, "tester")
    assert failed(broken) == []


def test_correction_that_kills_its_worker_is_given_up_with_an_alert(broken):
    withdraw(broken, "a-1")
    baselines.set_baselines("ledger", [{"aggregate_id": "b", "version": 2, "state": {"seen": [0]}}], "tester")
    # The first splits the batch, and the others each meet one correction alone.
    for _ in range(3):
        leases.blame(broken.policy, claims.claim(broken.policy).lease_pk, "The worker died.")
        Task.objects.filter(trigger="release").delete()
    projectors.FIXED.add("fix")
    assert (failed(broken), broken.seen("a"), broken.seen("b")) == (["a", "b"], [1, 2, 3], [1, 2, 3])
