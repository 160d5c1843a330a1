import re
from urllib.parse import quote

import pytest

from ingest.aggregates import corrections
from ingest.aggregates.history import WINDOW
from ingest.alerts import evaluation
from ingest.models import Alert
from tests.console.pages import read, submit
from tests.support.engine import BY_TIME, LATEST, TOTAL, event

NOON = "2025-01-01T12:00:00Z"


def path(stream, id="a"):
    return f"/streams/{stream.name}/aggregate?id={quote(id, safe='')}"


def listed(page, start, end):
    return page.text.partition(start)[2].partition(end)[0]


def test_a_late_event_is_explained_drawn_and_compared(operator, plans):
    pro, starter = event("a", 6, data={"plan": "pro"}), event("a", 7, data={"plan": "starter"})
    plans.send(starter, pro, starter, starter)
    page = read(operator, path(plans))
    assert "v7 won: it is the highest version" in page.text
    assert re.search("v6 arrived .* it, but is a lower version", page.text)
    drawn = listed(page, "In version order", "What each version")
    assert re.findall(r"a-\d|Late|Duplicate ×2|v\d \w+", drawn) == [  # noqa: RUF001
        *("a-7", "a-6", "Late", "a-7", "Duplicate ×2", "v6 Stale", "v7 Current")  # noqa: RUF001
    ]
    ends = [re.findall(r"[\d.]+", one["d"])[1::6] for tag, one in page.elements if tag == "path" and "class" in one]
    assert ends == [["20", "60"], ["60", "20"], ["100", "60"]]
    assert 'against v6 n 6 → 7 plan "pro" → "starter"' in page.text


def test_a_sequence_shows_what_is_missing_skipped_and_unusable(operator, ledger):
    ledger.send(event("a", 1), event("a", 3))
    ledger.skip("a")
    ledger.send(event("a", 7), event("a", 4, occurred_at="soon"))
    page = read(operator, path(ledger))
    assert "v3: versions 4\N{EN DASH}6 are missing" in page.text
    assert "tester skipped version 2" in page.text
    assert "v1 Applied v2 Skipped v3 Current v4 Dead v5\N{EN DASH}6 Missing v7 Parked" in page.text
    assert f"/dead-letters/{ledger.letter().pk}" in page.links()
    assert "your projector never runs in the console" in page.text


def test_a_failed_higher_version_is_named(operator, inbox):
    stream = inbox(LATEST, 'projector = "tests.support.projectors:history"')
    stream.send(event("a", 1), event("a", 2, data={"reject": True}))
    assert "v2 is higher, but is a dead letter" in read(operator, path(stream)).text


@pytest.mark.parametrize(("chosen", "status"), [("x", "paid"), ("y", "open")])
def test_a_tie_is_chosen_and_its_alert_closes(operator, viewer, inbox, chosen, status):
    stream = inbox(BY_TIME)
    stream.send(event("a", NOON, "x", data={"status": "paid"}), event("a", NOON, "y", data={"status": "open"}))
    evaluation.watch()
    assert path(stream) in read(operator, "/alerts").links()
    text = read(operator, path(stream)).text
    assert "y won a tie by its id alone" in text and 'status "open" → "paid"' in text and "Choose this one" in text
    assert "Choose this one" not in read(viewer, path(stream)).text

    submit(operator, f"/events/{stream.event(chosen).pk}/choose")
    stream.work()
    evaluation.watch()
    assert stream.state("a")["status"] == status
    assert (
        f"{chosen} won a tie It shares the highest version, 2025-01-01 12:00:00, with 1 other event. ada chose it."
        in (read(operator, path(stream)).text)
    )
    assert not Alert.objects.filter(closed_at=None)


def test_a_long_history_is_walked_both_ways_without_losing_an_event(operator, ledger):
    ledger.store(*(event("a", n) for n in range(1, 4 * WINDOW) if n != 2 * WINDOW))
    ledger.work()
    start = read(operator, path(ledger))
    assert f"v{2 * WINDOW - 1} Current v{2 * WINDOW} Missing" in start.text
    seen = set(start.links())
    for direction in ("prev", "next"):
        page = start
        while links := page.links(rel=direction):
            page = read(operator, path(ledger).partition("?")[0] + links[0])
            seen |= set(page.links())
    assert {f"/events/{one.pk}" for one in ledger.events} <= seen


def test_streams_without_order_or_state(operator, inbox, plans):
    totals, plain = inbox(TOTAL), inbox('ordering = "none"')
    for stream in totals, plain:
        stream.store(*({"id": str(n), "aggregate_id": "a", "data": {"n": 1}} for n in range(WINDOW + 1)))
        stream.work()
    text = read(operator, path(totals)).text
    assert "made from every applied event" in text and "These are some of them" in text
    assert "keeps no state" in read(operator, path(plain)).text
    plans.send(event("a", 1))
    corrections.withdraw(plans.event("a-1").pk, "root", "a test event")
    plans.work()
    assert "It has no state Its last applied event was discarded" in read(operator, path(plans)).text


def test_masked_values_are_in_no_state_or_difference(operator, admin, inbox):
    stream = inbox(BY_TIME, 'mask = ["body.data.card"]')
    versions = [("w", "2024-01-01T00:00:00Z"), ("x", NOON), ("y", NOON)]
    stream.send(*(event("a", version, id, data={"card": f"secret-{id}"}) for id, version in versions))
    assert "secret-" not in operator.get(path(stream)).text
    assert '"secret-y" → "secret-x"' in read(admin, path(stream)).text


def test_any_id_is_text_and_its_state_can_be_resent(operator, plans, crm, receiver):
    id = "../a b/<script>&{{x}}?#"
    plans.send(event(id, 1, data={"<b>": "<i>"}))
    plans.deliver()
    html = operator.get(path(plans, id)).text
    assert "<script>&" not in html and "<b>" not in html and "<i>&" not in html
    assert (
        "queued for crm. What waits is being sent" in submit(operator, "/destinations/crm/resend-aggregate", id=id).text
    )
    assert plans.deliveries.get().resends == 1
    for wrong in ("", "nobody", "\0"):
        assert operator.get(path(plans, wrong)).status_code == 404
