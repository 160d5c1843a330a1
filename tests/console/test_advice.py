"""What the screens say about resets, skips and corrections is what then happens."""

from django.urls import reverse

from ingest.aggregates import baselines, corrections
from ingest.deadletters import letters
from ingest.models import Baseline, Operation, OperatorDecision
from ingest.operations import control, runner
from ingest.store import causes
from tests.console.pages import read, submit
from tests.support.engine import event

OLD, NEW = "2026-01-01T00:00:00Z", "2026-06-01T00:00:00Z"
PAGE = "/streams/ledger/aggregate?id=a"


def new(version):
    return event("a", version, f"new-{version}", data={"n": -version}, occurred_at=NEW)


def test_a_conflict_that_may_be_a_reset_is_offered_as_one(ledger, operator):
    ledger.send(event("a", 1, occurred_at=OLD), new(2), new(1))
    letter = f"/dead-letters/{ledger.letter(reason='version_conflict').pk}"
    page = read(operator, letter)
    assert "A redrive would replace the old event" in page.text and "Accept reset" in page.text
    text = read(operator, reverse("console:confirm-reset", args=[ledger.letter().pk])).text
    assert "Earlier, with the same version v1Applied a-1" in text and "old epoch still blocks" in text
    submit(operator, f"{letter}/accept-reset")
    ledger.work()
    assert (ledger.seen("a"), ledger.reasons()) == ([1, -1, -2], [])

    ledger.send(event("b", 1, occurred_at=OLD), event("b", 1, "rival", data={"n": 9}, occurred_at=OLD))
    assert "Accept reset" not in read(operator, f"/dead-letters/{ledger.letter().pk}").text


def test_a_strip_across_epochs_is_in_order(ledger, operator):
    ledger.send(*(event("a", n, occurred_at=OLD) for n in (1, 2, 4)), new(1))
    causes.file()
    assert "open the group to redrive them" in read(operator, "/dead-letters").text
    letters.accept_reset(ledger.letter().pk, "ada")
    ledger.work()
    strip = ["≤ v2 of epoch 0 applied", "v3 of epoch 0 missing", "v4 of epoch 0 waiting", "v1 of epoch 1 waiting"]
    assert "".join(strip) in read(operator, "/parked").text


def test_a_bulk_skip_says_that_it_takes_a_range_that_shrank(ledger, operator):
    ledger.send(event("a", 1), event("a", 5))
    assert "only shrinks is still skipped" in submit(operator, "/operations/new", action="skip").text
    ledger.send(event("a", 4))
    control.start(Operation.objects.get().pk, "ada", "lost")
    while runner.step():
        ledger.work()
    assert list(OperatorDecision.objects.values_list("first", "last")) == [(2, 3)]


def test_a_sequence_lists_equal_entries_and_its_baseline(ledger, viewer):
    baselines.set_baselines("ledger", [{"aggregate_id": "a", "version": 7, "state": {"seen": []}}], "ada")
    ledger.send(*(event("a", n, data={"n": 1, "charge": 1}) for n in (8, 9)))
    text = read(viewer, PAGE).text
    assert (text.count("charge"), "No change" in text, "Version 7 of a" in text) == (2, False, True)


def needs_the_first(state, event):
    return {"n": event.data["n"] if event.version == 1 else state["n"] + 1}


def test_a_failed_rebuild_shows_on_its_aggregate(inbox, viewer):
    stream = inbox('ordering = "sequence"', f'projector = "{__name__}:needs_the_first"', name="ledger")
    stream.send(event("a", 1), event("a", 2))
    corrections.withdraw(stream.event("a-1").pk, "ada", "wrong")
    stream.work()
    text = read(viewer, PAGE).text
    assert "Its state could not be rebuilt" in text and "State could not be rebuilt reported by Inorder" in text


def test_a_skipped_event_with_no_history_left_can_only_be_discarded(ledger, operator):
    ledger.send(event("a", 1), event("a", 3))
    ledger.skip("a")
    ledger.send(event("a", 2))
    letter = f"/dead-letters/{ledger.letter().pk}"
    assert f"{letter}/redrive" in operator.get(letter).text
    Baseline.objects.create(stream="ledger", aggregate_id="a", epoch=0, version=3, state={}, at=NEW, pruned=True)
    page = operator.get(letter).text
    assert (f"{letter}/redrive" in page, "too late to be put in" in page) == (False, True)


def test_an_operation_hides_searched_text_only_where_a_mask_applies(inbox, admin, operator):
    for name, mask in (("cards", 'mask = ["body.data.card"]'), ("open", "")):
        inbox('ordering = "latest"', mask, name=name).send(event("zebrafinch", "no number"))
        submit(admin, "/operations/new", action="discard", stream=name, text="zebrafinch")
        text = read(operator, f"/operations/{Operation.objects.get(filter__stream=name).pk}").text
        assert ("Text that only an admin sees" in text) == bool(mask)
