from datetime import timedelta

import pytest

from consoleapp.operations import sentences
from ingest.models import Operation
from ingest.operations import runner
from ingest.operations.words import Ending, Forecast
from ingest.store import causes
from tests.console.pages import read, submit
from tests.support import projectors
from tests.support.engine import event


def preview(client, action, **form):
    page = submit(client, "/operations/new", action=action, **form)
    return page, f"/operations/{Operation.objects.latest('pk').pk}"


@pytest.fixture
def run(ledger, wait):
    def run(seconds=4):
        for _ in range(seconds):
            while runner.step():
                ledger.work()
            wait(seconds=1)

    return run


def fail(stream, amount, needs="rate"):
    stream.store(*(event(f"{needs}{n}", 1, data={"needs": needs}) for n in range(amount)))
    stream.work()
    causes.file()


def test_a_preview_is_a_sentence_of_links_and_its_set_is_frozen(operator, ledger, run):
    fail(ledger, 2)
    ledger.send(b"{")
    page, path = preview(operator, "redrive", stream="ledger")
    assert "2 will apply, 1 will die again." in page.text
    assert read(operator, page.links(href="forecast=dead")[0]).rows == [ledger.letter(reason="validation_failed").pk]

    fail(ledger, 1, "late")
    projectors.FIXED.update(["rate", "late"])
    submit(operator, f"{path}/start", note="Rates are back")
    run()
    page = read(operator, path)
    assert "Done: 2 applied, 1 died again." in page.text and ledger.event("late0-1").state == "dead"
    applied = read(operator, page.links(href="outcome=applied")[0]).rows
    assert applied == [ledger.event(f"rate{n}-1").pk for n in range(2)]
    history = read(operator, f"/events/{applied[0]}")
    assert path in history.links() and "Rates are back" in history.text


def test_a_failed_sample_stops_and_can_be_overruled(operator, ledger, run):
    fail(ledger, 25)
    _, path = preview(operator, "redrive", cause=ledger.events[0].cause_id)
    submit(operator, f"{path}/start")
    run()
    assert "Stopped: 20 died again, 5 not reached." in read(operator, path).text
    assert len(read(operator, f"{path}?outcome=not_reached").rows) == 5
    projectors.FIXED.add("rate")
    submit(operator, f"{path}/start")
    run()
    assert "5 applied, 20 died again" in read(operator, "/operations").text


def test_a_rate_a_pause_and_a_cancel(operator, ledger, run):
    fail(ledger, 10)
    _, path = preview(operator, "discard")
    for form, problem in [({}, "Write a note"), ({"rate": "fast"}, "must be a number"), ({"rate": "nan"}, "between")]:
        assert problem in submit(operator, f"{path}/start", **{"note": "Tests" if form else ""} | form).text
    submit(operator, f"{path}/start", note="Tests", rate="1")
    run(2)
    assert "Paused: " in submit(operator, f"{path}/pause").text
    done = ledger.events.filter(state="discarded").count()
    run()
    assert 0 < done < 10
    assert f"Cancelled: {done} discarded, {10 - done} not reached." in submit(operator, f"{path}/cancel").text
    assert "Nothing was changed" in submit(operator, f"{path}/start").text


def test_ticked_rows_are_discarded_and_restored_and_no_ticks_means_none(operator, ledger, run):
    fail(ledger, 3)
    assert "Tick some rows first" in submit(operator, "/operations/new", action="discard", ticked="1").text
    assert not Operation.objects.exists()
    ticked = [one.pk for one in ledger.events[:2]]
    submit(operator, f"{preview(operator, 'discard', ticked='1', ids=ticked)[1]}/start", note="Tests")
    run()
    assert read(operator, "/dead-letters?state=discarded").rows == ticked[::-1]
    assert "Discarded by ada" in read(operator, f"/dead-letters/{ticked[0]}").text
    submit(operator, f"{preview(operator, 'restore')[1]}/start")
    run()
    assert len(ledger.reasons()) == 3


def test_discarding_timed_out_events_offers_to_skip_just_their_gaps(operator, ledger, run, wait):
    ledger.send(event("a", 2), event("a", 3), event("other", 2), b"{")
    wait(minutes=6)
    ledger.work()
    assert "good events" not in preview(operator, "discard", reason="validation_failed")[0].text
    page, path = preview(operator, "discard", aggregate_id="a")
    assert "good events" in page.text and "2 skip a version" in page.text
    assert "1 will be skipped" in submit(operator, f"{path}/skip-instead").text
    submit(operator, f"/operations/{Operation.objects.latest('pk').pk}/start")
    run()
    assert (ledger.seen("a"), ledger.seen("other")) == ([2, 3], [])


def test_gaps_are_extended(operator, ledger, run):
    ledger.send(event("a", 2))
    before = ledger.gap("a")
    assert "with a unit" in submit(operator, "/operations/new", action="extend", extend_by="5").text
    _, path = preview(operator, "extend", ids=[before.gap.pk], extend_by="2h")
    submit(operator, f"{path}/start")
    run()
    assert ledger.gap("a").deadline == before.deadline + timedelta(hours=2)
    assert "Done: 1 extended." in read(operator, path).text


def test_a_large_preview_says_how_far_it_has_got(operator, ledger, run, monkeypatch):
    monkeypatch.setattr("ingest.operations.forecast.STEP", 2)
    fail(ledger, 5)
    page, path = preview(operator, "redrive")
    assert "That is the first 2 of 5" in page.text
    run(1)
    assert "5 will apply. Nothing has been done" in read(operator, path).text


@pytest.mark.parametrize("form", [{}, {"action": "explode"}, {"action": "discard", "ids": "x"}])
def test_a_wrong_form_is_refused(operator, plans, form):
    response = operator.post("/operations/new", form)
    assert response.status_code == 400
    assert "In the form" in response.text and 'href="/operations/new"' not in response.text


def test_every_forecast_and_ending_has_words():
    assert set(Forecast) == set(sentences.FORECASTS) and set(Ending) <= set(sentences.ENDINGS)
