"""What a destination's page, the API and the messages after an action say, against what holds it."""

import pytest

from ingest.destinations import actions
from ingest.models import Stream
from ingest.policies import pauses
from tests.console.pages import read, submit
from tests.support.engine import LATEST, event
from tests.support.people import bearer

CRM, BOOKS = "/destinations/crm", "/destinations/books"


def verdict(client, path):
    """The API's status and cause, and the text of the page's verdict."""
    found = bearer("viewer").get(f"/api{path}").json()
    text = client.get(path).text.partition('id="verdict"')[2].partition("</section>")[0]
    return found["status"], found["cause"] and found["cause"]["status"], text


def test_cause_is_what_holds_it_now(operator, inbox, ledger, receiver, wait):
    inbox.configure("destinations.books", receiver.table("ledger", 'retry = { base = "1h" }'))
    answers = {1: 500, 2: (429, {"Retry-After": "60"})}
    receiver.answer = lambda message: answers.get(len(receiver.requests), 200)
    for name in "ab":
        ledger.send(event(name, 1))
        ledger.deliver()
    assert verdict(operator, BOOKS)[:2] == ("rate_limited", 429)
    wait(seconds=61)
    assert verdict(operator, BOOKS)[:2] == ("retrying", 500)
    ledger.send(*(event("c", version) for version in range(1, 12)))
    ledger.deliver()
    status, cause, text = verdict(operator, BOOKS)
    assert (status, cause, "HTTP 500" in text, "429" in text) == ("retrying", 500, True, False)


def test_cause_of_a_pause_is_not_a_bad_message(operator, inbox, ledger, receiver, wait):
    inbox.configure("destinations.books", receiver.table("ledger", "pause_after = 1"))
    receiver.answer = lambda message: 401 if len(receiver.requests) == 1 else 422
    ledger.send(event("a", 1))
    for _ in range(2):
        ledger.deliver()
        wait(seconds=30)
    status, cause, text = verdict(operator, BOOKS)
    assert (status, cause, "nothing to probe it with" in text) == ("auto_paused", 401, True)


def test_held_destination_names_its_dead_letter_and_does_not_claim_to_try(operator, ledger, books, receiver):
    receiver.answer = lambda message: 422
    ledger.send(event("a", 1), event("a", 2))
    ledger.deliver()
    assert verdict(operator, BOOKS)[:2] == ("held", 422)
    assert "held by a dead letter" in submit(operator, f"{BOOKS}/retry-now").text


@pytest.mark.parametrize("hindrance", ["observe", "pause", "unsettled", "resend"])
def test_up_to_date_only_while_nothing_keeps_news_from_it(operator, inbox, plans, crm, hindrance):
    assert "up to date" in verdict(operator, CRM)[2]
    expected, hinder = {
        "observe": ("observing", lambda: inbox(LATEST, 'mode = "observe"', name="plans")),
        "pause": ("waiting", lambda: pauses.pause_stream("plans", "tester")),
        "unsettled": ("waiting", lambda: Stream.objects.update(unsettled=True)),
        "resend": ("running", lambda: actions.resend_state("crm", "tester")),
    }[hindrance]
    hinder()
    status, _, text = verdict(operator, CRM)
    assert (status, "up to date" in text) == (expected, False)


def test_new_state_destination_is_up_to_date_once_it_has_the_older_state(operator, inbox, plans, receiver):
    plans.send(event("a", 1))
    inbox.configure("destinations.crm", receiver.table("plans", 'send = "state"'))
    plans.send(event("b", 1))
    plans.deliver()
    assert "never been sent" in verdict(operator, CRM)[2]
    submit(operator, f"{CRM}/resend")
    plans.deliver()
    assert "up to date" in verdict(operator, CRM)[2]


def test_messages_say_whether_anything_goes_out(operator, plans, crm, receiver):
    assert "Nothing waits to be sent" in submit(operator, f"{CRM}/retry-now").text
    receiver.answer = lambda message: (429, {"Retry-After": "600"})
    plans.send(event("a", 1))
    plans.deliver()
    actions.pause("crm", "tester")
    for path in (CRM, f"/deliveries/{plans.deliveries.get().pk}"):
        text = submit(operator, f"{path}/resend").text
        assert "Nothing is sent until crm is resumed" in text and "being sent" not in text
    assert "Resumed. crm asked Inorder to wait" in submit(operator, f"{CRM}/resume").text
    assert "asked Inorder to wait" in read(operator, f"/deliveries/{plans.deliveries.get().pk}").text
    assert "What waits is being sent" in submit(operator, f"{CRM}/retry-now").text
