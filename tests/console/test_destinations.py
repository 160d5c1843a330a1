from ingest.models import AuditEntry
from tests.console.pages import read, submit
from tests.support.engine import event

CRM, BOOKS = "/destinations/crm", "/destinations/books"


def test_a_destination_shows_its_own_outcomes_and_never_its_query(operator, plans, ledger, crm, books, receiver):
    statuses = {"ok": 200, "locked": 401, "gone": 404, "bad": 422, "busy": 429}
    receiver.answer = lambda message: (statuses[message["aggregate_id"]], {"Retry-After": "60"}, b"says who")
    plans.send(*(event(name, 1) for name in statuses))
    ledger.send(event("ok", 1))
    plans.deliver()
    ledger.deliver()

    page = read(operator, CRM)
    mix = "Delivered 1 Rate limited 1 Auth failed 1 Destination not found 1 Validation failed 1"
    for words in [mix, "Delivered1 Backlog3", "Delivered 1 Rate limited 1 Failed 3", "asked Inorder to wait"]:
        assert words in page.text
    assert "HTTP 401 Unauthorizedsays who" in page.text
    locked = plans.deliveries.get(aggregate_id="locked").pk
    assert read(operator, f"{CRM}/attempts?outcome=auth_failed").rows == [locked]
    overview = read(operator, "/").text
    assert mix in overview and "Applied 6 Stale 0 Duplicate 0 Parked 0 Failed 0" in overview
    for path in ["/", CRM, f"/deliveries/{locked}", "/streams/plans"]:
        assert "private" not in operator.get(path).text
    assert CRM in read(operator, "/streams/plans").links()


def test_a_dead_delivery_is_listed_explained_and_redriven(operator, ledger, books, receiver):
    receiver.answer = lambda message: (422, {}, b"no such customer")
    ledger.send(event("a", 1), event("a", 2), b"{")
    ledger.deliver()
    dead, held = ledger.deliveries
    assert read(operator, "/dead-letters?stream=ledger").rows == [ledger.letter().pk, dead.pk]
    assert read(operator, "/dead-letters?destination=books").rows == [dead.pk]
    assert "2 dead letters in ledger" in read(operator, "/").text
    assert "1 event" in read(operator, "/events?state=dead").text
    assert "a-1 is dead" in read(operator, f"/deliveries/{held.pk}").text
    assert f"/deliveries/{dead.pk}" in read(operator, f"/events/{dead.event_id}").links()

    path, [request] = f"/dead-letters/{dead.pk}", receiver.requests
    text = read(operator, path).text
    for words in ["rejected", "no such customer", "holds up 1 later", request.headers["webhook-id"]]:
        assert words in text
    assert operator.get(f"/deliveries/{dead.pk}/message").content == request.raw

    receiver.answer = lambda message: 200
    assert "Waiting to be sent" in submit(operator, f"{path}/redrive").text
    assert "Nothing was changed" in submit(operator, f"{path}/redrive").text
    ledger.deliver()
    assert receiver.delivered("a") == [1, 2]
    assert "books took it" in read(operator, path).text


def test_discarding_a_delivery_releases_what_it_held(operator, ledger, books, receiver):
    receiver.answer = lambda message: 422 if message["version"] == 1 else 200
    ledger.send(event("a", 1), event("a", 2))
    ledger.deliver()
    path = f"/dead-letters/{ledger.deliveries[0].pk}"
    assert "later ones are sent without it" in read(operator, f"{path}/confirm-discard").text
    text = submit(operator, f"{path}/discard", note="Booked by hand").text
    assert "Discarded by ada" in text and "Booked by hand" in text
    ledger.deliver()
    assert receiver.delivered("a") == [2]
    assert "1 letter" in read(operator, "/dead-letters?state=discarded").text


def test_pause_test_and_resume(operator, ledger, books, receiver):
    assert "Their migration" in submit(operator, f"{BOOKS}/pause", note="Their migration").text
    ledger.send(event("a", 1))
    ledger.deliver()
    assert "books was paused by an operator1 delivery waits" in read(operator, "/").text
    assert "Resume it first" in submit(operator, f"{BOOKS}/retry-now").text
    assert "The test was delivered" in submit(operator, f"{BOOKS}/test").text
    receiver.answer = lambda message: 403
    assert "The test failed. Auth failed" in submit(operator, f"{BOOKS}/test").text
    assert receiver.delivered("a") == []

    receiver.answer = lambda message: 200
    submit(operator, f"{BOOKS}/resume")
    ledger.deliver()
    assert "books is up to date" in read(operator, BOOKS).text
    assert receiver.delivered("a") == [1]


def test_an_automatic_pause_says_why_and_retry_now_ends_it(operator, inbox, ledger, receiver, wait):
    inbox.configure("destinations.books", receiver.table("ledger", "pause_after = 1"))
    receiver.answer = lambda message: 401
    ledger.send(event("a", 1))
    ledger.deliver()
    assert "books paused itself" in read(operator, "/").text
    assert "refused Inorder's credentials" in read(operator, BOOKS).text
    receiver.answer = lambda message: 200
    submit(operator, f"{BOOKS}/retry-now")
    ledger.deliver()
    assert "books is up to date" in read(operator, BOOKS).text


def test_a_backlog_that_grows_old_needs_attention(operator, ledger, books, wait):
    ledger.send(event("a", 1))
    assert "behind" not in read(operator, "/").text
    wait(minutes=3)
    assert "books is 3 min behind" in read(operator, "/").text


def test_state_is_resent_for_one_aggregate_or_for_all(operator, plans, crm, receiver):
    plans.send(event("a", 1), event("b", 1))
    plans.deliver()
    submit(operator, f"/deliveries/{plans.deliveries.get(aggregate_id='b').pk}/resend")
    plans.deliver()
    assert (receiver.delivered("a"), receiver.delivered("b")) == ([1], [1, 1])
    assert "every aggregate of plans" in read(operator, f"{CRM}/confirm-resend").text
    assert AuditEntry.objects.count() == 1
    submit(operator, f"{CRM}/resend")
    plans.deliver()
    assert (receiver.delivered("a"), receiver.delivered("b")) == ([1, 1], [1, 1, 1])


def test_a_long_lived_state_delivery_shows_only_its_latest_attempts(operator, plans, crm):
    for version in range(1, 33):
        plans.send(event("a", version))
        plans.deliver()
    text = read(operator, f"/deliveries/{plans.deliveries.get().pk}").text
    assert "The latest 30 attempts" in text and "revision 32 ·" in text and "revision 2 ·" not in text


def test_a_destination_that_left_the_file_can_still_be_read(operator, inbox, ledger, books, receiver):
    receiver.answer = lambda message: 422
    ledger.send(event("a", 1), event("a", 2))
    ledger.deliver()
    del inbox.tables["destinations.books"]
    inbox('ordering = "none"')
    letter = f"/dead-letters/{ledger.deliveries[0].pk}"
    for path in ["/", BOOKS, letter]:
        assert "no longer in the streams file" in read(operator, path).text
    assert "Discarded by ada" in submit(operator, f"{letter}/discard", note="Gone").text
    assert operator.get("/destinations/nowhere").status_code == 404
