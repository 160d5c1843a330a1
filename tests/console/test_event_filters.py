from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.utils import timezone

from tests.console.pages import read
from tests.support.engine import LATEST, event


@pytest.mark.parametrize("path", ["/events", "/events/attempts"])
def test_type_and_time_narrow_the_list(operator, plans, wait, path):
    began = timezone.now()
    for hour in range(4):
        plans.store(*(event(f"a{hour}/{n}", 1, type="invoice.paid" if n else "invoice_x") for n in range(30)))
        plans.work()
        wait(hours=1)

    def found(**query):
        ids = dict(plans.events.values_list("pk", "aggregate_id"))
        return sorted(ids[pk] for pk in read(operator, f"{path}?{urlencode(query)}").rows)

    def at(minutes):
        return f"{began + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}"

    assert found(type="invoice_x") == found(type="*x") == [f"a{hour}/0" for hour in range(4)]
    assert found(type="invoice") == found(type="invoice.x") == []
    assert found(since=at(30), until=at(90)) == sorted(f"a1/{n}" for n in range(30))
    assert found(since=at(90), type="invoice_x") == ["a2/0", "a3/0"]
    assert found(until=at(-5)) == found(since=at(500)) == []
    assert operator.get(f"{path}?since=yesterday").status_code == 400


def test_a_rare_outcome_is_found_in_bounded_steps(operator, plans, monkeypatch):
    monkeypatch.setattr("consoleapp.events.lists.EVENTS_SEARCHED", 3)
    plans.send(event("a", 1), event("a", 1), *(event("b", n) for n in range(4)))
    first = read(operator, "/events?outcome=duplicate")
    assert first.rows == [] and "Older ones may match too" in first.text
    second = read(operator, "/events" + first.links(rel="next")[0])
    assert second.rows == [plans.event("a-1").pk] and not second.links(rel="next")


def test_errors_and_answers_of_a_masked_stream_are_for_admins(operator, admin, inbox, receiver):
    stream = inbox(LATEST, 'mask = ["body.data.card"]')
    inbox.configure("destinations.out", receiver.table(stream.name, 'send = "state"'))
    receiver.answer = lambda message: (500, {}, b"secret answer")
    stream.send(b"secret time", event("b", 1))
    stream.deliver()
    for path in ["/events/attempts", "/destinations/out", "/destinations/out/attempts"]:
        assert "secret answer" in admin.get(path).text or "secret time" in admin.get(path).text
        assert "secret answer" not in operator.get(path).text and "secret time" not in operator.get(path).text
