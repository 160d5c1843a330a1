import json

import pytest

from ingest.aggregates import corrections
from ingest.apply import writer
from ingest.deadletters import edits, letters
from ingest.policies import pauses
from ingest.values.errors import BadRequest, Conflict
from tests.support import projectors
from tests.support.engine import BY_TIME, HISTORY, LATEST, ONE_TRY, SEQUENCE, TOTAL, event

NOON = "2026-03-01T12:00:00Z"


def restore(stream, letter):
    letters.restore(letter.pk, "tester")
    stream.work()


def edit(stream, letter, body):
    copy = edits.edit(letter.pk, json.dumps(body).encode(), "tester", "mended by hand")
    stream.work()
    return copy


def withdraw(stream, id):
    corrections.withdraw(stream.event(id).pk, "tester", "sent by mistake")
    stream.work()


def test_restored_letter_holds_nothing_that_has_passed_it(inbox):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1, data={"needs": "fix"}), event("a", 2), event("a", 1, "rival", data={"n": 9}))
    for letter in reversed(dead := list(stream.events.filter(state="dead"))):
        stream.discard(letter)
    for letter in dead:
        restore(stream, letter)
    stream.send(event("a", 3))
    assert (stream.seen("a"), len(stream.reasons())) == ([2, 3], 2)
    projectors.FIXED.add("fix")
    stream.redrive(dead[0])
    assert stream.seen("a") == [1, 2, 3]


def test_restored_letter_that_nothing_passed_holds_again(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1, data={"reject": True}))
    stream.discard(letter := stream.letter())
    restore(stream, letter)
    stream.send(event("a", 2))
    assert (stream.seen("a"), stream.gap("a").gap.holder) == ([], letter)


def test_restore_stops_a_batch_that_is_passing_its_letter(inbox, monkeypatch):
    stream, write = inbox(SEQUENCE), writer.write
    stream.send(event("a", 1, data={"reject": True}), event("a", 2))
    letters.discard((letter := stream.letter()).pk, "tester", "not wanted")

    def restore_and_then_write(*arguments):
        monkeypatch.setattr(writer, "write", write)
        letters.restore(letter.pk, "tester")
        write(*arguments)

    monkeypatch.setattr(writer, "write", restore_and_then_write)
    stream.work()
    assert (stream.seen("a"), stream.gap("a").gap.holder) == ([], letter)


def test_edit_makes_a_linked_copy_and_the_original_can_never_apply(inbox):
    stream = inbox(SEQUENCE)
    bad = event("a", 1, data={"reject": True})
    stream.send(bad, event("a", 2))
    original = stream.letter()
    with pytest.raises(BadRequest, match="version is missing"):
        edit(stream, original, {"id": "a-1", "aggregate_id": "a"})
    with pytest.raises(BadRequest, match="already belongs"):
        edit(stream, original, event("a", 1, "a-2"))
    copy = edit(stream, original, event("a", 1))
    original.refresh_from_db()
    assert (stream.seen("a"), original.replaced_by, json.loads(original.payload.body)) == ([1, 2], copy, bad)
    assert (stream.store(bad), stream.counts("applied", "discarded", "pending")) == ((0, 1, 0), (2, 1, 0))
    with pytest.raises(Conflict, match="edited copy"):
        restore(stream, original)


def test_edited_invalid_event_claims_its_id(inbox):
    stream = inbox(TOTAL)
    stream.send(b'{"id": "s-5", "aggregate_id": ')
    edit(stream, stream.letter(), event("s", 5))
    assert (stream.store(event("s", 5)), stream.state("s")) == ((0, 1, 0), {"sum": 5})


def test_blind_tie_is_marked_until_an_operator_chooses_or_it_is_overtaken(inbox):
    stream = inbox(BY_TIME)
    for name in "ab":
        stream.send(
            event(name, NOON, f"y{name}", data={"plan": "pro"}), event(name, NOON, f"x{name}", data={"plan": "free"})
        )
    stream.send(event("same", NOON, "p", type="invoice.paid"), event("same", NOON, "q", type="invoice.succeeded"))
    assert [stream.aggregate(name).tied for name in ("a", "b", "same")] == [True, True, False]
    corrections.choose(stream.event("xa").pk, "tester")
    stream.send(event("a", NOON, "za", data={"plan": "gold"}), event("b", "2026-03-02T00:00:00Z"))
    assert (stream.state("a")["plan"], stream.aggregate("a").revision) == ("free", 2)
    assert [stream.aggregate(name).tied for name in "ab"] == [False, False]
    corrections.choose(stream.event("ya").pk, "tester")
    stream.work()
    assert (stream.state("a")["plan"], stream.aggregate("a").revision) == ("pro", 3)
    with pytest.raises(Conflict, match="higher version"):
        corrections.choose(stream.event("xb").pk, "tester")


def test_withdrawing_the_latest_falls_back_and_revision_still_rises(inbox, receiver):
    stream = inbox(LATEST)
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "events"'))
    stream.send(event("a", 1), event("a", 999), event("a", 2))
    withdraw(stream, "a-999")
    assert (stream.state("a"), stream.aggregate("a").version, stream.aggregate("a").revision) == ({"n": 2}, 2, 3)
    withdraw(stream, "a-1")
    withdraw(stream, "a-2")
    assert stream.aggregate("a") is None
    stream.send(event("a", 0))
    stream.deliver()
    assert (stream.aggregate("a").revision, receiver.delivered("a")) == (5, [1, 999, 2, 2, 0])


@pytest.mark.parametrize("lines", [SEQUENCE, f'ordering = "none"\n{HISTORY}'])
def test_withdrawn_event_is_folded_out_and_can_come_back(inbox, lines):
    stream = inbox(lines)
    stream.send(*(event("a", version) for version in (1, 2, 3)))
    withdraw(stream, "a-3")
    withdraw(stream, "a-1")
    stream.send(event("a", 4))
    assert (stream.seen("a"), stream.counts("discarded")) == ([2, 4], (2,))
    restore(stream, stream.event("a-3"))
    stream.redrive(stream.letter(reason="withdrawn"))
    assert sorted(stream.seen("a")) == [2, 3, 4]


def test_withdrawal_that_cannot_be_folded_changes_nothing(inbox):
    stream = inbox('ordering = "sequence"', 'projector = "tests.support.projectors:evaluate"')
    stream.send(event("a", 1, data={"code": "1"}), event("a", 2, data={"code": "state + 1"}))
    withdraw(stream, "a-1")
    assert (stream.state("a"), stream.event("a-1").state, stream.outcomes("a-1")) == (
        2,
        "applied",
        ["applied", "handler_error"],
    )


def test_paused_stream_stores_and_does_not_apply(inbox):
    stream = inbox(LATEST)
    pauses.pause_stream(stream.name, "tester")
    stream.send(event("a", 1))
    assert stream.counts("pending") == (1,)
    pauses.resume_stream(stream.name, "tester")
    stream.work()
    assert stream.counts("applied") == (1,)


def test_conflict_that_is_unreadable_today_keeps_its_own_error(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1), event("a", 1, "rival", data={"n": 2}))
    before = stream.letter().error
    inbox(LATEST, 'fields = { deleted = "body.data.n" }', name=stream.name)
    stream.redrive(stream.letter())
    assert (stream.letter().error, stream.outcomes("rival")[-1]) == (before, "validation_failed")


@pytest.mark.parametrize("id", ["corrected", "a-2"])
@pytest.mark.parametrize(("lines", "seen"), [(SEQUENCE, [1, 20, 3]), (f"{LATEST}\n{HISTORY}", [3])])
def test_correction_counts_once_the_failed_event_is_discarded(inbox, id, lines, seen):
    stream = inbox(lines)
    stream.send(event("a", 1), event("a", 2, data={"reject": True}), event("a", 3), event("a", 2, id, data={"n": 20}))
    stream.discard(stream.letter(reason="validation_failed"))
    assert (stream.seen("a"), stream.reasons(), stream.counts("discarded")) == (seen, [], (1,))


def test_second_correction_stays_a_conflict(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1, data={"reject": True}), *(event("a", 1, f"fix{n}", data={"n": n}) for n in (10, 20)))
    stream.discard(stream.letter(reason="validation_failed"))
    stream.discard(stream.letter(external_id="fix20"))
    assert stream.seen("a") == [10]


def send_a_correction_made_hours_later(stream, next_at):
    stream.send(event("a", 1, occurred_at="2026-03-01T08:01:00Z"))
    stream.send(event("a", 2, data={"reject": True}, occurred_at="2026-03-01T08:02:00Z"))
    stream.send(event("a", 3, occurred_at=next_at))
    stream.send(event("a", 2, "fix", occurred_at=NOON))


@pytest.mark.parametrize("action", ["discard", "redrive"])
def test_correction_with_its_own_time_makes_no_reset_of_the_next_event(inbox, action):
    stream = inbox(SEQUENCE)
    send_a_correction_made_hours_later(stream, "2026-03-01T08:03:00Z")
    getattr(stream, action)(stream.event("a-2" if action == "discard" else "fix"))
    assert (stream.seen("a"), stream.reasons()) == ([1, 2, 3], [])


def test_event_from_before_the_corrected_one_is_still_a_reset(inbox):
    stream = inbox(SEQUENCE)
    send_a_correction_made_hours_later(stream, "2026-03-01T04:00:00Z")
    stream.discard(stream.event("a-2"))
    assert "version_reset" in stream.reasons()
    assert 3 not in stream.seen("a")
