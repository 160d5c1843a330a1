from urllib.parse import urlencode

import pytest

from ingest.store import causes
from tests.console.pages import read, submit
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, event


def search(client, text, **more):
    return read(client, f"/search?{urlencode({'q': text, **more})}")


def test_an_id_with_one_match_leads_straight_to_it(operator, plans, ledger):
    plans.send(event("cus/1 ü", 1, "evt_1"))
    assert operator.get("/search", {"q": " evt_1\t", "stream": "ledger"}).url == f"/events/{plans.events[0].pk}"
    assert operator.get("/search", {"q": "cus/1 ü"}).url == "/streams/plans/aggregate?id=cus%2F1+%C3%BC"


def test_an_id_with_several_matches_lists_them(operator, plans, ledger):
    plans.send(event("a", "unreadable", "x"), event("a", 1, "x"), event("a", 2, "x"))
    ledger.send(event("x", 1))
    wanted = ["/streams/ledger/aggregate?id=x", *(f"/events/{one.pk}" for one in plans.events.reverse())]
    assert search(operator, "x").links(**{"class": "row-link"}) == wanted


def test_error_text_finds_letters_and_their_cause(operator, ledger):
    ledger.send(event("a", 1, data={"needs": "rate"}), b"{")
    causes.file()
    letter = ledger.event("a-1")
    found = search(operator, "Rate is missing").links(**{"class": "row-link"})
    assert found == [f"/dead-letters?cause={letter.cause_id}", f"/dead-letters/{letter.pk}"]
    assert "Nothing found" in search(operator, "no such thing").text


@pytest.mark.parametrize(
    ("query", "is_found"),
    [
        ("data.plan=pro", True),
        ('data.plan = "pro"', True),
        ("data.plan=pr", False),
        ("plan=pro", False),
        ("data.seats=7", True),
        ("data.seats=7.0000000000000000001", False),
        ("data.trial=true", True),
        ("data.trial=1", False),
        ("data.city=Köln", True),
        ("data.items.sku=b", True),
        ("data.items.1.sku=b", True),
        ("data.items.0.sku=b", False),
        ("data.items=b", False),
    ],
)
def test_a_field_is_matched_by_its_value_however_it_is_spelled(operator, plans, query, is_found):
    data = rb'{"plan": "pro", "seats": 0.7e1, "trial": true, "items": [{"sku": "a"}, {"sku": "b"}]%s}'
    data %= rb', "city": "K\u00f6ln"' if "city" in query else b""
    plans.send(b'{"id": "e", "aggregate_id": "a", "version": 1, "data": %s}' % data, b"pro \xff")
    assert search(operator, query, stream="plans").rows == [plans.event("e").pk] * is_found


def test_a_payload_search_that_runs_out_of_time_says_what_it_covered(operator, plans, ledger, monkeypatch):
    monkeypatch.setattr("ingest.reports.search.PAYLOAD_SECONDS", 0)
    monkeypatch.setattr("ingest.reports.search._CHUNK_EVENTS", 3)
    plans.store(*(event("a", n) for n in range(5)))
    assert "In which stream?" in search(operator, "data.n=0").text
    first = search(operator, "data.n=0", stream="plans")
    assert first.rows == [] and "Not finished. It covered 3 events, back to" in first.text
    rest = read(operator, "/search" + first.links(rel="next")[0])
    assert rest.rows == [plans.events[0].pk] and "back to the stream's first" in rest.text


def test_a_masked_value_is_matched_for_an_admin_alone(admin, operator, inbox):
    cards = inbox(SEQUENCE, ONE_TRY, 'mask = ["body.data.needs"]', name="cards")
    inbox(LATEST)
    cards.send(event("a", 1, data={"needs": "hunter"}))
    causes.file()
    for path in ["/search?q=hunte", "/search?q=data.needs=hunter&stream=cards", "/dead-letters?text=hunte"]:
        assert read(admin, path).links(**{"class": "row-link"})
        assert not read(operator, path).links(**{"class": "row-link"})
    assert search(operator, "data.n=1", stream="cards").rows == [cards.letter().pk]
    assert "nothing to redrive" in submit(operator, "/operations/new", action="redrive", text="hunte").text

    by_admin = admin.post("/operations/new", {"action": "redrive", "text": "hunter"}).url
    letter = cards.letter().pk
    paths = [by_admin, "/dead-letters", f"/events/{letter}", f"/events/{letter}/payload"]
    for path in [*paths, "/dead-letters/export", "/dead-letters/export?format=jsonl"]:
        assert b"hunter" in admin.get(path).getvalue() and b"hunter" not in operator.get(path).getvalue(), path


@pytest.mark.parametrize("query", ["\0", "x" * 501])
def test_an_impossible_search_is_refused(operator, plans, query):
    assert operator.get("/search", {"q": query}).status_code == 400
