"""Verdicts stay true after an event is taken out, replaced or erased, and while a delivery is dead."""

from ingest.aggregates import corrections, verdicts
from ingest.destinations import actions
from ingest.erasure import erasures
from ingest.models import Event, OperatorDecision
from tests.console.pages import read, submit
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
    assert "took out version 2" in text and "skipped" not in text
    # Release 0.1.0 recorded no actor.
    OperatorDecision.objects.update(actor="")
    assert verdicts.of_aggregate(ledger.name, "a").given_up == []


def test_nor_is_it_once_its_event_is_dead_for_another_reason(operator, ledger):
    take_out_the_second(ledger)
    Event.objects.filter(external_id="a-2").update(state="dead", reason="validation_failed")
    text = aggregate(operator, ledger)
    assert "An admin skipped version 2" in text and "gap timeout" not in text


def test_no_version_is_called_higher_when_there_is_no_state(operator, ledger):
    ledger.store(event("a", 1))
    text = aggregate(operator, ledger)
    assert "v1 waits for a worker" in text and "higher" not in text


def test_an_erased_event_has_no_correction(operator, plans):
    plans.send(event("a", 1) | {"id": "shared"}, event("b", 1) | {"id": "shared"})
    page = f"/events/{Event.objects.get(aggregate_id='a').pk}"
    assert "A correction may be waiting" in read(operator, page).text
    erasures.erase(plans.name, "a", "root", "a request")
    assert "A correction may be waiting" not in read(operator, page).text


def test_a_replaced_event_is_not_said_never_to_have_applied(operator, ledger, books):
    ledger.send(event("a", 1), event("a", 1, "rival", data={"n": 5}))
    ledger.redrive(ledger.event("rival"))
    text = read(operator, f"/events/{ledger.event('a-1').pk}").text
    assert "Applied, then displaced" in text and "not taken back" in text
    assert "not applied" not in text and "nothing to do" not in text


def test_an_aggregate_is_not_green_while_its_delivery_is_dead(operator, ledger, books, receiver):
    receiver.answer = lambda message: 422
    ledger.send(event("a", 1), event("a", 2))
    ledger.deliver()
    page = read(operator, "/streams/ledger/aggregate?id=a")
    assert "dead delivery to books" in page.text and "nothing waits" not in page.text
    assert "/dead-letters?stream=ledger&aggregate_id=a" in page.links()
    ledger.discard(ledger.deliveries.first())
    assert "nothing waits" in aggregate(operator, ledger)


def test_a_redrive_names_the_paused_destination_that_it_waits_for(operator, ledger, books, receiver):
    receiver.answer = lambda message: 422
    ledger.send(event("a", 1))
    ledger.deliver()
    sentence = "Nothing is sent to books until it is resumed."
    assert sentence not in submit(operator, "/operations/new", action="redrive").text
    actions.pause("books", "ada")
    assert sentence in submit(operator, "/operations/new", action="redrive").text
