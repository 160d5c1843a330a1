"""An event's delivery keeps its state until it is delivered, and no longer."""

import json

from ingest.deadletters import letters
from ingest.destinations import actions, outbox
from ingest.models import DeliveryAttempt
from ingest.models.deliveries import DeliverySnapshot
from tests.support.engine import LATEST, SEQUENCE, TOKEN, event
from tests.support.people import person, signed_in


def kept():
    return [one.state["seen"] for one in DeliverySnapshot.objects.order_by("pk")]


def test_state_outlasts_death_and_discard_and_goes_on_delivery(wired, receiver):
    stream = wired(SEQUENCE)
    receiver.answer = lambda message: 422 if message["version"] == 2 else 200
    stream.store(event("a", 1), event("a", 2), event("a", 3))
    stream.work()
    assert kept() == [[1], [1, 2], [1, 2, 3]]
    stream.deliver()
    assert kept() == [[1, 2], [1, 2, 3]]
    stream.discard(letter := stream.deliveries.get(state="dead"))
    letters.restore(letter.pk, "tester")
    receiver.answer = lambda message: 200
    stream.redrive(letter)
    stream.deliver()
    assert [one.message["state"]["seen"] for one in receiver.requests] == [[1], [1, 2], [1, 2], [1, 2, 3]]
    assert kept() == []
    assert not any("note" in one.message for one in receiver.requests)


def test_deleted_delivery_takes_its_state_along(wired):
    stream = wired(SEQUENCE)
    stream.send(event("a", 1), event("b", 1), event("b", 2))
    outbox.delete(stream.name, stream.deliveries.filter(aggregate_id="b"))
    assert kept() == [[1]]


def test_delivered_message_says_that_its_state_is_gone(wired, receiver, admin_client, settings):
    settings.INORDER_API_TOKEN = TOKEN
    stream = wired(SEQUENCE)
    stream.send(event("a", 1))
    page = f"/deliveries/{stream.deliveries.get().pk}"
    before = json.loads(admin_client.get(f"{page}/message").content)
    assert before["state"]["seen"] == [1] and "no longer kept" not in admin_client.get(page).text
    stream.deliver()
    for path in (f"{page}/message", f"/api{page}/message"):
        after = json.loads(admin_client.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).content)
        assert "no longer kept" in after.pop("note")
        assert after == before | {"state": None}
    shown = admin_client.get(page).text
    assert "no longer kept" in shown and receiver.requests[0].headers["idempotency-key"] in shown


def test_delivered_state_message_shows_the_current_state(wired, admin_client):
    stream = wired(LATEST, 'send = "state"')
    stream.send(event("a", 1))
    stream.deliver()
    message = json.loads(admin_client.get(f"/deliveries/{stream.deliveries.get().pk}/message").content)
    assert (message["state"], "note" in message) == ({"n": 1}, False)


def test_every_attempt_knows_its_stream(wired):
    stream = wired(SEQUENCE)
    stream.send(event("a", 1))
    stream.deliver()
    actions.send_test("crm", "tester")
    assert [one.stream for one in DeliveryAttempt.objects.all()] == [stream.name] * 2


def test_mask_hides_the_event_of_a_delivered_message_and_keeps_the_note(wired):
    stream = wired(f'{SEQUENCE}\nmask = ["body.data.card"]')
    stream.send(event("a", 1, data={"card": "4242 4242"}))
    stream.deliver()
    body = signed_in(person("vera", "viewer")).get(f"/deliveries/{stream.deliveries.get().pk}/message").content
    assert b"4242 4242" not in body and "no longer kept" in json.loads(body)["note"]
