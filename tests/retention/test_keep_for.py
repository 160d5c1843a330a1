import pytest

from ingest.aggregates import corrections
from ingest.deadletters import letters
from ingest.models import Attempt, Baseline, DeliveryAttempt, InboxEntry, Payload, RemovedEvent
from ingest.replay import control
from ingest.retention import compaction, sweep
from ingest.values.errors import Conflict
from tests.support.engine import BY_TIME, EPOCH, HISTORY, LATEST, SEQUENCE, TOTAL, event
from tests.support.replays import diff, finish, replay

A_DAY = 'keep_for = "1d"'


def ids(stream):
    return sorted(stream.events.values_list("external_id", flat=True))


@pytest.mark.parametrize(
    ("lines", "kept"), [(LATEST, ["a-9"]), (BY_TIME, ["a-9"]), (SEQUENCE, []), (TOTAL, []), ('ordering = "none"', [])]
)
def test_after_pruning_a_replay_still_equals_live_and_ids_are_remembered(inbox, prune, monkeypatch, lines, kept):
    monkeypatch.setattr(sweep, "STEP", 4)
    stream = inbox(lines, A_DAY)
    stream.send(*(event("a", version) for version in (3, 1, 2, 9, 4, 5, 8, 7, 6)))
    state = stream.state("a")
    prune()
    assert (ids(stream), stream.state("a"), sum(stream.counts("applied", "stale"))) == (kept, state, len(kept))
    assert (stream.store(event("a", 1)), Payload.objects.count(), Attempt.objects.count()) == (
        (0, 1, 0),
        len(kept),
        len(kept),
    )
    stream.send(event("a", 10))
    assert diff(replay(stream)) == ({"same": 1} if state else {})


def test_baseline_keeps_epoch_delete_and_occurred_time(inbox, prune):
    stream = inbox(SEQUENCE, A_DAY, EPOCH)
    stream.send(event("a", 1, epoch=2, deleted=True, occurred_at="2026-06-01T00:00:00Z"))
    prune()
    baseline = Baseline.objects.get()
    assert (baseline.epoch, baseline.deleted, baseline.occurred_at.month) == (2, True, 6)
    assert diff(replay(stream)) == {"same": 1}


def test_baseline_that_there_is_no_room_for_waits_for_a_later_sweep(inbox, prune, monkeypatch):
    stream = inbox(SEQUENCE, A_DAY)
    monkeypatch.setattr(compaction, "MAX_BYTES", 1)
    stream.send(*(event(name, 1) for name in "abc"))
    prune()
    stream.send(*(event(name, 2) for name in "abc"))
    prune()
    assert len(ids(stream)) == 1
    prune()
    assert (ids(stream), diff(replay(stream)), stream.seen("c")) == ([], {"same": 3}, [1, 2])


def test_aggregate_that_can_lose_nothing_takes_no_room(inbox, receiver, prune, monkeypatch):
    stream = inbox(SEQUENCE, A_DAY)
    monkeypatch.setattr(compaction, "MAX_BYTES", 1)
    stream.send(event("a", 1), event("b", 1))
    prune()
    inbox.configure("destinations.crm", receiver.table(stream.name, 'types = "owed"'))
    stream.send(event("a", 2, type="owed"), event("a", 3), event("b", 2))
    prune()
    assert ids(stream) == ["a-2", "a-3"]


def test_what_is_young_waits_is_dead_or_is_undelivered_stays(inbox, receiver, prune, wait):
    stream = inbox(SEQUENCE, A_DAY, 'gap_timeout = "30d"')
    inbox.configure("destinations.crm", receiver.table(stream.name))
    receiver.answer = lambda message: 422 if message["event"]["id"] == "owed-2" else 200
    stream.send(*(event(name, version) for name in ("owed", "late") for version in (1, 3)), event("owed", 2))
    stream.skip("late")
    stream.send(event("late", 2), event("parked", 2), b"{", event("young", 1))
    stream.deliver()
    wait(hours=20)
    stream.send(event("young", 2))
    stream.deliver()
    prune(days=0.5)
    assert ids(stream) == ["", "late-2", "late-3", "owed-2", "owed-3", "parked-2", "young-2"]
    assert DeliveryAttempt.objects.count() == 3
    stream.redrive(stream.letter(reason="arrived_after_skip"))
    assert (stream.seen("late"), diff(replay(stream))) == ([1, 2, 3], {"same": 3})


def test_inbox_is_cleared_only_once_its_own_window_has_passed(inbox, prune):
    stream = inbox(TOTAL, A_DAY, 'dedupe_for = "3d"')
    stream.send(event("a", 1))
    prune()
    assert InboxEntry.objects.count() == 1
    prune()
    assert InboxEntry.objects.count() == 0


def test_nothing_is_removed_from_under_a_running_replay(inbox, prune):
    stream = inbox(SEQUENCE, A_DAY)
    stream.send(event("a", 1))
    started = control.start(stream.name, "trial", "tester")
    prune()
    assert (ids(stream), diff(finish(started))) == (["a-1"], {"same": 1})


def test_after_pruning_a_reset_is_still_caught_and_a_skipped_event_is_not_lost_in_silence(inbox, prune):
    stream = inbox(SEQUENCE, A_DAY)
    stream.send(*(event(name, version, occurred_at="2026-01-01T00:00:00Z") for name in "ab" for version in (1, 3)))
    for name in "ab":
        stream.skip(name)
    prune()
    stream.send(event("a", 1, "again", occurred_at="2026-06-01T00:00:00Z"), event("b", 2), event("b", 1, "resent"))
    assert (stream.reasons(), stream.event("resent").state) == (["arrived_after_skip", "version_reset"], "stale")
    letters.accept_reset(stream.letter(reason="version_reset").pk, "tester")
    stream.work()
    assert (stream.seen("a"), diff(replay(stream))) == ([1, 3, 1], {"same": 2})


@pytest.mark.parametrize(("lines", "state"), [(LATEST, {"n": 1}), (SEQUENCE, {"seen": [1]}), (TOTAL, {"sum": 1})])
def test_correction_that_waits_for_a_worker_keeps_its_aggregate_s_history(inbox, prune, lines, state):
    stream = inbox(lines, A_DAY)
    stream.send(event("a", 1), event("a", 2), event("b", 1), event("b", 2))
    corrections.withdraw(stream.event("a-2").pk, "tester", "a mistake")
    prune()
    stream.work()
    assert (stream.state("a"), "b-1" in ids(stream)) == (state, False)


def test_correction_that_comes_while_pruning_folds_is_not_lost(inbox, prune, monkeypatch):
    stream, plan = inbox(SEQUENCE, A_DAY), compaction.plan
    stream.send(event("a", 1), event("a", 2))

    def plan_and_then_withdraw(*arguments):
        monkeypatch.setattr(compaction, "plan", plan)
        planned = plan(*arguments)
        corrections.withdraw(stream.event("a-1").pk, "tester", "a mistake")
        return planned

    monkeypatch.setattr(compaction, "plan", plan_and_then_withdraw)
    prune()
    stream.work()
    assert stream.seen("a") == [2]


def test_discarding_a_young_event_falls_back_to_an_old_one(inbox, prune, wait):
    stream = inbox(LATEST, A_DAY)
    stream.send(*(event("a", version) for version in (1, 2, 3)))
    wait(days=5)
    stream.send(event("a", 4))
    prune(days=0.5)
    assert ids(stream) == ["a-3", "a-4"]
    corrections.withdraw(stream.event("a-4").pk, "tester", "a mistake")
    stream.work()
    assert stream.state("a") == {"n": 3}


@pytest.mark.parametrize("lines", [LATEST, BY_TIME])
def test_discard_is_refused_once_the_event_before_is_gone(inbox, prune, lines):
    stream = inbox(lines, A_DAY)
    stream.send(*(event("a", version) for version in (2, 3, 4)))
    prune()
    stream.send(event("a", 1))
    with pytest.raises(Conflict, match="no longer kept"):
        corrections.withdraw(stream.event("a-4").pk, "tester", "a mistake")


def test_second_discard_in_a_row_finds_that_the_event_before_is_gone(inbox, prune):
    stream = inbox(LATEST, A_DAY)
    stream.send(event("a", 1), event("a", 2))
    prune()
    stream.send(event("a", 3))
    for id in ("a-3", "a-2"):
        corrections.withdraw(stream.event(id).pk, "tester", "a mistake")
    stream.work()
    assert stream.state("a") == {"n": 2}


@pytest.mark.parametrize("lines", [SEQUENCE, f"{LATEST}\n{HISTORY}"])
def test_removed_versions_are_judged_as_if_they_were_kept(inbox, prune, lines):
    results = []
    for keep_for in ("", A_DAY):
        stream = inbox(lines, keep_for)
        stream.send(*(event("a", version) for version in (1, 2, 3)))
        prune()
        stream.send(event("a", 1, "resent"), *(event("a", v, f"other-{v}", data={"n": -v}) for v in (1, 2, 3, 4)))
        results.append((stream.reasons(), stream.event("resent").reason, stream.seen("a")))
    assert results[0] == results[1]
    assert results[1][:2] == (["version_conflict"] * 3, "repeat")


def test_conflict_with_a_removed_event_cannot_be_redriven_into_silence(inbox, prune):
    stream = inbox(SEQUENCE, A_DAY)
    stream.send(event("a", 1))
    prune()
    stream.send(event("a", 1, "other", data={"n": -1}))
    stream.redrive(stream.letter())
    assert (stream.reasons(), stream.seen("a")) == (["version_conflict"], [1])


def test_removed_versions_are_forgotten_with_their_ids_but_for_the_highest(inbox, prune):
    stream = inbox(SEQUENCE, A_DAY, 'dedupe_for = "3d"')
    stream.send(*(event("a", version) for version in (1, 2, 3)))
    prune()
    assert RemovedEvent.objects.count() == 3
    prune()
    assert [gone.version for gone in RemovedEvent.objects.all()] == [3]
