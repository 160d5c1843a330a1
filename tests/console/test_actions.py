from ingest.models import AuditEntry
from tests.console.pages import read, submit
from tests.support import projectors
from tests.support.engine import event


def test_a_redrive_acts_once_and_the_page_follows_it(operator, ledger):
    ledger.send(event("a", 1, data={"needs": "rate"}), event("a", 2))
    path = f"/dead-letters/{ledger.letter().pk}"
    text = read(operator, path).text
    assert "rate is missing" in text and "Traceback" in text and "v1 deadv2 waiting" in text

    projectors.FIXED.add("rate")
    assert operator.get(f"{path}/redrive").status_code == 405
    assert "Waiting for a worker" in submit(operator, f"{path}/redrive").text
    assert "Nothing was changed" in submit(operator, f"{path}/redrive").text
    ledger.work()
    assert ledger.seen("a") == [1, 2]
    assert "Its aggregate is now at version 2" in read(operator, path).text
    assert list(AuditEntry.objects.values_list("actor", "action")) == [("ada", "redrive")]


def test_a_redrive_that_fails_again_says_so(operator, plans):
    plans.send(b"{")
    assert "It failed again" in submit(operator, f"/dead-letters/{plans.letter().pk}/redrive").text


def test_a_discard_needs_a_note_and_releases_the_followers(operator, ledger):
    ledger.send(event("a", 1, data={"reject": True}), event("a", 2))
    letter = ledger.letter()
    path = f"/dead-letters/{letter.pk}"
    assert "Skips this version" in read(operator, f"{path}/confirm-discard").text
    assert "Write a note" in submit(operator, f"{path}/discard", note=" ").text
    assert ledger.letter() == letter

    text = submit(operator, f"{path}/discard", note="Booked by hand").text
    assert "Discarded by ada" in text and "Booked by hand" in text
    ledger.work()
    assert ledger.seen("a") == [2]
    assert read(operator, "/dead-letters").rows == []
    assert read(operator, "/dead-letters?state=discarded").rows == [letter.pk]


def test_the_skip_is_offered_before_a_timed_out_event_is_discarded(operator, ledger, wait):
    ledger.send(event("a", 1), event("a", 3))
    wait(minutes=6)
    ledger.work()
    gap = f"/parked/{ledger.gap('a').gap.pk}"
    assert "Dead letters 1 Parked 1" in read(operator, "/parked").text
    page = read(operator, f"/dead-letters/{ledger.letter().pk}/confirm-discard")
    assert "Skip the gap instead" in page.text and f"{gap}/confirm-skip" in page.links()
    assert "Skip version 2 of a?" in read(operator, f"{gap}/confirm-skip").text

    assert "Being skipped" in submit(operator, f"{gap}/skip", note="Lost").text
    ledger.work()
    for path in ["/parked", f"/events/{ledger.event('a-3').pk}"]:
        assert "Version 2 of a in ledger “Lost”" in read(operator, path).text
    assert ledger.seen("a") == [1, 3]


def test_a_skip_gives_up_only_what_the_operator_saw(operator, ledger):
    ledger.send(event("a", 2), event("a", 4))
    gap = f"/parked/{ledger.gap('a').gap.pk}"
    ledger.send(event("a", 1))
    assert "Nothing was changed" in submit(operator, f"{gap}/skip").text
    assert "nothing to skip" in read(operator, f"{gap}/confirm-skip").text
    ledger.work()
    assert ledger.seen("a") == [1, 2]


def test_a_conflict_links_to_the_other_event(operator, plans):
    plans.send(event("a", 1), event("b", 1, "a-1"), event("a", 1, "rival", data={"n": 5}))
    for reason in ["id_conflict", "version_conflict"]:
        assert (
            f"/events/{plans.events[0].pk}" in read(operator, f"/dead-letters/{plans.letter(reason=reason).pk}").links()
        )
