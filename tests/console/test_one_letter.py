import json

from consoleapp.ui import words
from ingest.models import Alert, AttemptRow
from ingest.store import causes as filing
from ingest.values.lifecycle import Trigger
from tests.console.pages import read, submit
from tests.support.engine import event
from tests.support.service import ROOT


def test_a_discard_is_undone_by_a_restore(operator, plans):
    plans.send(b"{")
    plans.discard(letter := plans.letter())
    assert "Restore by ada" in submit(operator, f"/dead-letters/{letter.pk}/restore").text
    assert plans.letter() == letter


def test_an_edit_keeps_what_was_typed_until_it_is_valid_and_links_both_ways(admin, operator, ledger):
    ledger.send(event("a", 1, data={"reject": True}), event("a", 2))
    original = ledger.letter()
    path = f"/dead-letters/{original.pk}"
    assert f"{path}/editor" not in read(operator, path).links()
    assert '"reject": true' in read(admin, f"{path}/editor").text

    text = submit(admin, f"{path}/edit", body='{"half done', note="A sign error").text
    assert "The edited event is invalid" in text and '{"half done' in text and "A sign error" in text
    copy = submit(admin, f"{path}/edit", body=json.dumps(event("a", 1)), note="A sign error")
    ledger.work()
    assert ledger.seen("a") == [1, 2]
    assert "This is an edited copy" in copy.text and f"/events/{original.pk}" in copy.links()
    page = read(operator, path)
    assert "Replaced by an edited copy" in page.text and "Restore" not in page.text
    assert f"/events/{ledger.events.last().pk}" in page.links()


def test_an_applied_event_is_taken_out_and_brought_back(admin, ledger):
    ledger.send(event("a", 1), event("a", 2), event("a", 3))
    pk = ledger.event("a-2").pk
    assert "Write a note" in submit(admin, f"/events/{pk}/discard").text
    assert "Being taken out" in submit(admin, f"/events/{pk}/discard", note="A test booking").text
    ledger.work()
    assert ledger.seen("a") == [1, 3] and "rebuilt without it" in read(admin, f"/events/{pk}").text

    assert "taken out again" in submit(admin, f"/dead-letters/{pk}/restore").text
    submit(admin, f"/dead-letters/{pk}/redrive")
    ledger.work()
    assert ledger.seen("a") == [1, 2, 3]


def test_a_waiting_correction_and_a_rival_are_pointed_out(operator, ledger):
    ledger.send(event("a", 1, data={"reject": True}), event("a", 1), event("b", 1), event("b", 1, "x", data={"n": 5}))
    page = read(operator, f"/dead-letters/{ledger.letter(reason='validation_failed').pk}")
    assert "A correction may be waiting" in page.text
    assert f"/dead-letters/{ledger.letter(reason='id_conflict').pk}" in page.links()
    advice = read(operator, f"/dead-letters/{ledger.letter(reason='id_conflict').pk}").text
    assert """fields = { id = 'headers."webhook-id"' }""" in advice
    page = read(operator, f"/events/{ledger.event('b-1').pk}")
    assert "Another event claims this version: x (dead)" in page.text
    assert "/streams/ledger/aggregate?id=b" in page.links()


def test_an_unreadable_event_points_to_its_resend(operator, plans):
    plans.send(event("a", "one", "e"), event("a", 1, "e"))
    assert "A readable event with this id is applied" in read(operator, f"/dead-letters/{plans.letter().pk}").text


def test_next_stays_within_the_cause_while_it_has_letters(operator, ledger):
    ledger.send(event("a", 1, data={"reject": True}), b"{", event("b", 1, data={"reject": True}))
    filing.file()
    first, other, last = (f"/dead-letters/{one.pk}" for one in ledger.events)
    assert read(operator, last).links(**{"data-key": "j"}) == [first]
    ledger.discard(ledger.event("a-1"))
    assert read(operator, last).links(**{"data-key": "j"}) == [other]


def test_every_trigger_has_words():
    assert not [trigger for trigger in Trigger if words.trigger(trigger) == trigger]


def test_the_runbook_covers_every_alert():
    runbook = (ROOT / "docs/how-to/runbook.md").read_text()
    assert [name for name in Alert.Kind if f"`{name}`" not in runbook] == []


def test_a_history_writes_long_attempts_in_seconds_and_a_traceback_as_text(operator, ledger):
    ledger.send(event("a", 1, data={"needs": "<blink>"}))
    letter = ledger.letter()
    AttemptRow.objects.filter(event=letter).update(duration_ms=12_340, trace="in <blink>")
    text = read(operator, f"/dead-letters/{letter.pk}").text
    assert "· 12.3 s" in text and "Tracebackin <blink>" in text
