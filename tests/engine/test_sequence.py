import pytest

from ingest.aggregates import gap_actions
from ingest.apply import batches
from ingest.models import Task
from ingest.values.errors import Conflict
from tests.support import projectors
from tests.support.engine import EPOCH, ONE_TRY, SEQUENCE, event

SKIPS = 'on_gap_timeout = "skip"'


def events(aggregate, *versions):
    return [event(aggregate, version) for version in versions]


def test_gap_parks_one_aggregate_and_filling_it_releases_the_rest(inbox):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 1, 3, 6), event("b", 1))
    assert (stream.seen("a"), stream.seen("b"), stream.gap("a").missing) == ([1], [1], [(2, 2), (4, 5)])
    stream.send(*events("a", 5, 2, 4))
    assert (stream.seen("a"), stream.gap("a")) == ([1, 2, 3, 4, 5, 6], None)
    attempts = stream.event("a-6").attempts.order_by("pk").values_list("outcome", "trigger")
    assert list(attempts) == [("parked", "first"), ("applied", "release")]


def test_first_version_is_where_an_aggregate_starts(inbox):
    stream = inbox(SEQUENCE, "first_version = 5")
    stream.send(*events("a", 6, 4, 5))
    assert (stream.seen("a"), stream.reasons()) == ([5, 6], ["validation_failed"])


def test_gap_times_out_then_heals(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 1, 3))
    wait(minutes=4)
    stream.send(event("a", 4))
    assert stream.reasons() == []
    wait(minutes=1)
    stream.work()
    stream.send(event("a", 5))
    assert (stream.reasons(), stream.counts("parked", "dead")) == (["gap_timeout"] * 3, (0, 3))
    assert stream.letter(external_id="a-3").error == "Timed out waiting for version 2."
    stream.send(event("a", 2))
    assert (stream.seen("a"), stream.counts("applied", "dead")) == ([1, 2, 3, 4, 5], (5, 0))


def test_next_gap_has_a_clock_of_its_own(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 2))
    wait(minutes=3)
    stream.send(event("a", 4), event("a", 1))
    wait(minutes=4)
    stream.work()
    assert stream.reasons() == []
    wait(minutes=1)
    stream.work()
    assert stream.reasons() == ["gap_timeout"]


@pytest.mark.parametrize("policy", ["", SKIPS])
def test_gap_cannot_time_out_while_its_missing_event_is_pending(inbox, wait, policy):
    stream = inbox(SEQUENCE, policy)
    stream.send(*events("a", 1, 3))
    wait(minutes=6)
    stream.store(*events("a", 4, 5, 2))
    Task.objects.update(batch_limit=2)
    batches.run_next(stream.policy)
    assert stream.counts("parked", "pending", "dead") == (3, 1, 0)
    stream.work()
    assert stream.seen("a") == [1, 2, 3, 4, 5]


def test_gaps_can_skip_themselves(inbox, wait):
    stream = inbox(SEQUENCE, SKIPS)
    stream.send(*events("a", 1, 3, 6))
    wait(minutes=4)
    stream.send(event("a", 9))
    wait(minutes=1)
    stream.work()
    assert (stream.seen("a"), stream.gap("a").missing, stream.reasons()) == ([1, 3, 6], [(7, 8)], [])


def test_skip_gives_up_only_the_first_range_and_only_once(inbox):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 1, 4, 6))
    gap = stream.gap("a").gap
    stream.skip("a")
    with pytest.raises(Conflict, match="already been skipped"):
        gap_actions.skip(gap.pk, "tester", "")
    assert (stream.seen("a"), stream.gap("a").missing) == ([1, 4], [(5, 5)])


def test_skip_is_refused_when_the_missing_event_has_just_come(inbox):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 1, 3))
    stream.store(event("a", 2))
    with pytest.raises(Conflict, match="just arrived"):
        stream.skip("a")


def test_skip_releases_timed_out_letters(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 2, 3))
    wait(minutes=5)
    stream.work()
    stream.skip("a")
    assert (stream.seen("a"), stream.reasons()) == ([2, 3], [])


def test_event_after_its_skip_is_a_letter_whose_redrive_refolds(inbox):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 1, 3))
    stream.skip("a")
    stream.send(*events("a", 2, 4))
    assert (stream.seen("a"), stream.reasons()) == ([1, 3, 4], ["arrived_after_skip"])
    stream.redrive(stream.letter())
    assert (stream.seen("a"), stream.aggregate("a").version, stream.aggregate("a").revision) == ([1, 2, 3, 4], 4, 4)


def test_refold_that_fails_later_changes_nothing(inbox):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1), event("a", 3, data={"not_after": 2}))
    stream.skip("a")
    stream.send(event("a", 2))
    stream.redrive(stream.letter())
    stream.send(event("a", 4))
    assert stream.seen("a") == [1, 3, 4]
    assert stream.letter().error == "With this event in its place, event a-3 fails: RuntimeError: the account is closed"


def test_redriven_letter_parks_again_with_a_new_deadline(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 2, 3))
    wait(minutes=5)
    stream.work()
    stream.redrive(stream.letter(external_id="a-3"))
    wait(minutes=4)
    stream.work()
    assert stream.counts("parked", "dead") == (1, 1)
    wait(minutes=1)
    stream.work()
    assert stream.counts("parked", "dead") == (0, 2)


def test_failing_event_holds_its_followers_with_no_deadline(inbox, wait):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.store(event("a", 1), event("a", 2, data={"needs": "fix"}), event("a", 3), event("b", 1))
    stream.work()
    wait(days=1)
    stream.send(event("a", 4))
    assert (stream.seen("a"), stream.seen("b"), stream.reasons()) == ([1], [1], ["retries_exhausted"])
    assert (stream.gap("a").gap.holder, stream.gap("a").deadline) == (stream.letter(), None)
    projectors.FIXED.add("fix")
    stream.redrive(stream.letter())
    assert (stream.seen("a"), stream.gap("a")) == ([1, 2, 3, 4], None)


def test_letters_behind_a_filled_gap_are_held_if_the_filler_fails(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 2))
    wait(minutes=5)
    stream.work()
    stream.send(event("a", 1, data={"reject": True}))
    assert (stream.reasons(), stream.counts("parked", "dead")) == (["validation_failed"], (1, 1))


def test_discard_gives_up_the_version_and_releases_the_followers(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1, data={"reject": True}), event("a", 2))
    stream.discard(stream.letter())
    assert (stream.seen("a"), stream.counts("discarded", "dead", "parked")) == ([2], (1, 0, 0))


def test_discarded_version_is_passed_over_when_its_turn_comes(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 2, 4))
    wait(minutes=5)
    stream.work()
    stream.discard(stream.letter(external_id="a-2"))
    assert stream.gap("a").missing == [(1, 1), (3, 3)]
    stream.send(*events("a", 1, 3))
    assert stream.seen("a") == [1, 3, 4]


@pytest.mark.parametrize(("action", "seen"), [("discard", [1, 2, 3]), ("redrive", [99, 2, 3])])
def test_conflict_holds_its_aggregate_until_an_operator_chooses(inbox, action, seen):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 1, 2), event("a", 1, "other", data={"n": 99}), event("a", 3))
    assert (stream.seen("a"), stream.reasons(), stream.counts("parked")) == ([1, 2], ["version_conflict"], (1,))
    getattr(stream, action)(stream.letter())
    assert (stream.seen("a"), stream.counts("applied", "dead", "parked")) == (seen, (3, 0, 0))


@pytest.mark.parametrize("id", ["corrected", "a-1"])
def test_corrected_resend_can_replace_a_dead_event(inbox, id):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1, data={"reject": True}), event("a", 2), event("a", 1, id))
    stream.redrive(stream.letter(reason__endswith="conflict"))
    assert (stream.seen("a"), stream.reasons(), stream.events.first().state) == ([1, 2], [], "stale")


def test_new_epoch_starts_again_with_the_state_carried_over(inbox):
    stream = inbox(SEQUENCE, EPOCH)
    stream.send(event("a", 1), event("a", 2, "new-2", epoch=1), event("a", 1, "new-1", epoch=1), event("a", 2))
    assert (stream.seen("a"), stream.reasons()) == ([1, 1, 2], ["arrived_after_skip"])


@pytest.mark.fresh_plans
def test_line_longer_than_a_batch_drains_and_times_out_whole(inbox, wait):
    stream = inbox('ordering = "sequence"\nprojector = "tests.support.projectors:total"')
    stream.store(*events("a", *range(2, 2600)))
    stream.work()
    wait(minutes=5)
    stream.work()
    assert stream.counts("parked", "dead") == (0, 2598)
    stream.store(*events("a", 2600, 1))
    stream.work()
    assert (stream.state("a"), stream.counts("applied", "dead")) == ({"sum": sum(range(2601))}, (2600, 0))


def test_merge_follows_rfc_7396(inbox):
    stream = inbox('ordering = "sequence"\nprojector = "merge"')
    first = {"keep": 1, "drop": 2, "nested": {"a": 1, "b": 2}, "list": [1, 2]}
    second = {"drop": None, "nested": {"b": None, "c": {"d": None}}, "list": [None]}
    stream.send(event("a", 2, data=second), event("a", 1, data=first))
    assert stream.state("a") == {"n": 2, "keep": 1, "nested": {"a": 1, "c": {}}, "list": [None]}


def test_gap_after_a_timed_out_one_gets_its_own_time(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 1, 3))
    wait(minutes=6)
    stream.work()
    stream.store(*events("a", 2, 5))
    stream.work()
    assert (stream.event("a-5").state, stream.gap("a").gap.state) == ("parked", "open")


def test_switching_to_skip_releases_timed_out_gaps(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 2))
    wait(minutes=6)
    stream.work()
    inbox(SEQUENCE, SKIPS, name=stream.name).work()
    assert stream.seen("a") == [2]


def test_refold_leaves_out_unordered_events(inbox):
    stream = inbox(SEQUENCE, 'unordered_types = "note"')
    stream.send(event("a", 1), event("a", 9, type="note"), event("a", 3))
    stream.skip("a")
    stream.send(event("a", 2))
    stream.redrive(stream.letter())
    assert stream.seen("a") == [1, 2, 3]


@pytest.mark.parametrize(("data", "seen"), [({"n": 99}, [1, 99, 3]), ({"reject": True}, [1, 2, 3])])
def test_parked_rival_is_replaced_only_if_the_chosen_event_applies(inbox, data, seen):
    stream = inbox(SEQUENCE)
    stream.send(*events("a", 2, 3), event("a", 2, "chosen", data=data))
    stream.redrive(stream.letter())
    stream.send(event("a", 1))
    for letter in stream.events.filter(state="dead"):
        stream.discard(letter)
    assert (stream.seen("a"), stream.counts("parked", "dead")) == (seen, (0, 0))


def test_discard_gives_up_no_version_whose_epoch_is_unreadable(inbox):
    stream = inbox(SEQUENCE, EPOCH)
    stream.send(event("a", 1), event("a", 2, epoch="x"), event("a", 3))
    stream.discard(stream.letter())
    assert stream.seen("a") == [1]


def test_letter_that_is_invalid_today_does_not_heal(inbox, wait):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 2))
    wait(minutes=6)
    stream.work()
    inbox(SEQUENCE, 'fields = { id = "body.key" }', name=stream.name)
    stream.redrive(stream.letter())
    stream.send(event("a", 1, key="k"))
    assert (stream.seen("a"), stream.reasons()) == ([1], ["validation_failed"])
