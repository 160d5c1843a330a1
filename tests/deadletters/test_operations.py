from datetime import timedelta

import pytest

from ingest.deadletters.selection import Selection
from ingest.models import AuditEntry, Operation
from ingest.operations import control, forecast, runner
from ingest.operations.words import Action
from ingest.store import causes, stored_fields
from ingest.values.errors import BadRequest, Conflict
from tests.support import projectors
from tests.support.engine import HISTORY, LATEST, ONE_TRY, SEQUENCE, event


def broken(aggregate, version=1, needs="fix"):
    return event(aggregate, version, data={"needs": needs})


def fill(stream, *events):
    stream.store(*events)
    stream.work()
    causes.file()


def preview(action, rate=None, extend_by=None, **where):
    return control.create(Action(action), Selection(**where), "tester", "checked", rate, extend_by)


@pytest.fixture
def run(wait):
    """Starts an operation if need be, and gives it and the workers some seconds."""

    def run(stream, operation, seconds=2):
        if operation.status == "preview":
            control.start(operation.pk, "tester")
        for _ in range(seconds * 10):
            while runner.step():
                pass
            stream.work()
            if stream.policy.destinations:
                stream.deliver()
            wait(milliseconds=100)
            if (operation := Operation.objects.get(pk=operation.pk)).due_at is None:
                break
        return operation

    return run


def test_acts_on_exactly_the_previewed_set(inbox, run, wait):
    stream = inbox(SEQUENCE, ONE_TRY)
    fill(stream, *(event(name, 1, data={"reject": True}) for name in "abc"), broken("other"))
    operation = preview("discard", reason="validation_failed")
    assert (operation.total, operation.preview) == (3, {"give_up": 3})
    wait(seconds=1)
    stream.send(event("newer", 1, data={"reject": True}))
    stream.redrive(stream.letter(aggregate_id="b"))
    operation = run(stream, operation)
    assert (operation.status, operation.outcomes) == ("done", {"discarded": 2, "unchanged": 1})
    assert sorted(stream.events.filter(state="dead").values_list("aggregate_id", flat=True)) == ["b", "newer", "other"]
    assert AuditEntry.objects.get(operation=operation).detail == "discard of 3"


def test_forecast_of_a_redrive_comes_true_and_changes_nothing(inbox, run, wait, monkeypatch):
    monkeypatch.setattr(forecast, "STEP", 2)
    latest, ledger = inbox(LATEST, HISTORY, ONE_TRY), inbox(SEQUENCE, ONE_TRY)
    fill(latest, broken("a"), broken("b"), event("b", 2), b"{")
    ledger.send(event("gap", 2), event("c", 1), event("c", 1, "rival", data={"n": 9}), broken("d"), event("d", 2))
    wait(minutes=5)
    ledger.work()
    projectors.FIXED.add("fix")
    operation = preview("redrive")
    while runner.step():
        pass
    operation.refresh_from_db()
    assert operation.preview == {"apply": 3, "stale": 1, "blocked": 1, "dead": 1}
    assert len(latest.reasons() + ledger.reasons()) == 6
    control.start(operation.pk, "tester")
    runner.step()
    latest.work()
    operation = run(ledger, Operation.objects.get())
    came_true = {("apply", "applied"), ("stale", "stale"), ("blocked", "parked"), ("dead", "dead")}
    assert (operation.status, set(operation.items.values_list("forecast", "outcome"))) == ("done", came_true)


def test_redrive_stops_if_most_of_its_sample_dies_again_and_can_be_told_to_go_on(inbox, run):
    stream = inbox(SEQUENCE, ONE_TRY)
    fill(stream, *(broken(index) for index in range(50)))
    operation = run(stream, preview("redrive"))
    assert (operation.status, operation.outcomes) == ("stopped", {"dead": 20})
    projectors.FIXED.add("fix")
    operation = run(stream, control.start(operation.pk, "tester"))
    assert (operation.status, operation.outcomes) == ("done", {"dead": 20, "applied": 30})


def test_sample_is_spread_over_the_causes(inbox, run):
    stream = inbox(SEQUENCE, ONE_TRY)
    fill(stream, *(broken(f"a{n}", needs="never") for n in range(25)), *(broken(f"b{n}") for n in range(25)))
    projectors.FIXED.add("fix")
    assert run(stream, preview("redrive")).outcomes == {"dead": 25, "applied": 25}


def test_rate_pause_and_cancel(inbox, run, wait):
    stream = inbox(SEQUENCE, ONE_TRY)
    fill(stream, *(broken(index) for index in range(40)))
    operation = run(stream, preview("discard", rate=10), seconds=1)
    assert stream.counts("discarded") == (10,)
    run(stream, control.pause(operation.pk, "tester"))
    wait(minutes=1)
    assert stream.counts("discarded") == (10,)
    run(stream, control.start(operation.pk, "tester", rate=5), seconds=1)
    operation = run(stream, control.cancel(operation.pk, "tester"))
    assert (operation.status, operation.outcomes, stream.counts("dead")) == ("cancelled", {"discarded": 15}, (25,))
    with pytest.raises(Conflict):
        control.start(operation.pk, "tester")


def test_slow_redrive_keeps_each_aggregate_in_order(inbox, run):
    stream = inbox(LATEST, HISTORY, ONE_TRY)
    stream.send(*(broken("a", version) for version in (3, 1, 2)))
    projectors.FIXED.add("fix")
    assert run(stream, preview("redrive", rate=5)).outcomes == {"applied": 3}


def test_bulk_discard_can_be_undone(inbox, run):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(broken("a", 1), event("a", 1, "rival", data={"n": 9}), event("b", 1))
    assert run(stream, preview("discard", rate=5)).outcomes == {"discarded": 2}
    assert run(stream, preview("restore")).outcomes == {"restored": 2}
    assert stream.reasons() == ["retries_exhausted", "version_conflict"]


def test_deliveries_are_forecast_and_end_delivered(inbox, receiver, run):
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.crm", receiver.table(stream.name))
    receiver.answer = lambda message: 422
    stream.send(event("a", 1), event("a", 2), event("b", 1))
    stream.deliver()
    operation = preview("redrive", destination="crm")
    receiver.answer = lambda message: 200
    assert (operation.preview, run(stream, operation).outcomes) == ({"send": 2}, {"delivered": 2})
    assert receiver.delivered("a") == [1, 2]


def test_gaps_are_extended_and_skipped_in_bulk(inbox, run, wait):
    stream = inbox(SEQUENCE)
    stream.send(*(event(name, 2) for name in "abc"))
    wait(minutes=6)
    stream.work()
    assert run(stream, preview("extend", extend_by=timedelta(hours=1))).outcomes == {"extended": 3}
    wait(minutes=59)
    stream.work()
    assert stream.counts("parked", "dead") == (3, 0)
    operation = preview("skip")
    stream.send(event("a", 1), event("a", 4))
    assert run(stream, operation).outcomes == {"skipped": 2, "unchanged": 1}
    assert [stream.seen(name) for name in "abc"] == [[1, 2], [2], [2]]


def test_empty_set_is_done_at_once_and_a_discard_needs_its_note(inbox, run):
    stream = inbox(SEQUENCE)
    assert run(stream, preview("redrive", ids=[])).status == "done"
    silent = control.create(Action.DISCARD, Selection(), "tester")
    with pytest.raises(BadRequest, match="Write a note"):
        control.start(silent.pk, "tester")


def test_letters_that_were_left_alone_are_no_part_of_the_sample(inbox, run, wait):
    stream = inbox(SEQUENCE, ONE_TRY)
    fill(stream, *(broken(index) for index in range(60)))
    first, second = preview("redrive"), preview("redrive")
    wait(seconds=1)
    run(stream, first)
    second = run(stream, second, seconds=3)
    assert (second.status, second.outcomes) == ("stopped", {"unchanged": 20, "dead": 20})


def test_operation_whose_step_fails_is_paused_and_stops_no_other(inbox, run, monkeypatch):
    stream = inbox(SEQUENCE, ONE_TRY)
    fill(stream, broken("a"), broken("b"))
    failing = control.start(preview("redrive", aggregate_id="a").pk, "tester")
    monkeypatch.setattr(stored_fields, "read_again", lambda *_: 1 / 0)
    assert (run(stream, preview("discard", aggregate_id="b")).status, run(stream, failing).status) == ("done", "paused")


def test_preview_under_latest_says_what_then_happens(inbox, wait):
    stream = inbox(LATEST, HISTORY, ONE_TRY)
    stream.send(*(event("a", version, data={"needs": "rates"}) for version in (3, 1, 2)))
    projectors.FIXED.add("rates")
    operation = control.create(Action.REDRIVE, Selection(stream=stream.name), "tester")
    control.start(operation.pk, "tester")
    for _ in range(3):
        runner.step(), stream.work(), wait(seconds=1)
    operation.refresh_from_db()
    assert (operation.preview, operation.outcomes) == ({"apply": 3}, {"applied": 3})


def test_failed_event_that_is_redriven_with_its_correction_gives_way(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1, data={"reject": True}), event("a", 1, "corrected", data={"n": 10}), event("a", 2))
    operation = control.create(Action.REDRIVE, Selection(stream=stream.name), "tester")
    control.start(operation.pk, "tester")
    for _ in range(3):
        runner.step(), stream.work(), wait(seconds=1)
    operation.refresh_from_db()
    assert (operation.preview, operation.outcomes) == ({"apply": 1, "stale": 1}, {"applied": 1, "stale": 1})
    assert stream.seen("a") == [10, 2]
