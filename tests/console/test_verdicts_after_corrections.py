"""Verdicts name the right cause after an event is taken out, discarded or erased."""

from ingest.models import Decision, Event
from ingest.recovery import corrections, erasing
from ingest.reports import verdicts
from tests.console.pages import read
from tests.support.engine import event


def aggregate(client, stream):
    return read(client, f"/streams/{stream.name}/aggregate?id=a").text


def take_out_the_second(stream):
    stream.send(event("a", 1), event("a", 2), event("a", 3))
    corrections.withdraw(stream.event("a-2").pk, "root", "a test event")
    stream.work()


def test_a_version_that_was_taken_out_is_not_blamed_on_the_gap_timeout(operator, ledger):
    take_out_the_second(ledger)
    text = aggregate(operator, ledger)
    assert "took out version 2" in text and "gave up" not in text
    # Release 0.1.0 recorded no actor.
    Decision.objects.update(actor="")
    assert verdicts.of_aggregate(ledger.name, "a").given_up == []


def test_nor_is_it_once_its_event_is_dead_for_another_reason(operator, ledger):
    take_out_the_second(ledger)
    Event.objects.filter(external_id="a-2").update(state="dead", reason="validation_failed")
    text = aggregate(operator, ledger)
    assert "An admin gave up version 2" in text and "gap timeout" not in text


def test_no_version_is_called_higher_when_there_is_no_state(operator, ledger):
    ledger.store(event("a", 1))
    text = aggregate(operator, ledger)
    assert "v1 waits for a worker" in text and "higher" not in text


def test_an_erased_event_has_no_correction(operator, plans):
    plans.send(event("a", 1) | {"id": "shared"}, event("b", 1) | {"id": "shared"})
    page = f"/events/{Event.objects.get(aggregate_id='a').pk}"
    assert "A correction may be waiting" in read(operator, page).text
    erasing.erase(plans.name, "a", "root", "a request")
    assert "A correction may be waiting" not in read(operator, page).text
