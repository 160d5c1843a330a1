import pytest

from ingest.aggregates import corrections
from ingest.alerts import evaluation
from ingest.apply import batches
from ingest.inbox.accept import accept
from ingest.models import Alert, Projection, Replay, ReplayEvent
from ingest.policies import stored_policies
from ingest.replay import control, runner
from ingest.values.errors import BadRequest, Conflict
from tests.support import projectors
from tests.support.engine import BY_TIME, LATEST, ONE_TRY, SEQUENCE, TOTAL, event
from tests.support.replays import diff, finish, promote, replay

TENFOLD = 'ordering = "sequence"\nprojector = "tests.support.projectors:tenfold"'


def fill(stream, names, versions):
    stream.store(*(event(name, version) for name in names for version in versions))
    stream.work()


def test_replay_is_isolated_and_silent_and_promotion_catches_up(inbox, receiver):
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.mail", receiver.table(stream.name))
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "state"'))
    fill(stream, "abx", (1, 3))
    for name in "abx":
        stream.skip(name)
    stream.send(event("a", 9))
    stream.deliver()
    sent = len(receiver.requests)

    inbox(TENFOLD, name=stream.name)
    done = replay(stream)
    assert (done.status, diff(done), done.suppressed, stream.seen("x")) == (
        "done",
        {"same": 2, "changed": 1},
        9,
        [1, 3],
    )
    stream.deliver()
    assert len(receiver.requests) == sent

    stream.send(event("b", 4), event("new", 1), event("a", 2))
    stream.redrive(stream.letter())
    stream.deliver()
    sent = len(receiver.requests)
    assert promote(done).status == "promoted"
    stream.deliver()
    assert [stream.seen(name) for name in ("a", "b", "x", "new")] == [[1, 2, 3], [1, 3, 4], [10, 30], [1]]
    assert ([stream.aggregate(name).revision for name in "bx"], len(receiver.requests)) == ([3, 3], sent)
    assert (Projection.objects.count(), ReplayEvent.objects.count(), stream.gap("a").missing) == (4, 0, [(4, 8)])

    finish(control.resend(done.pk, "crm", "tester"))
    stream.deliver()
    assert [request.message["state"] for request in receiver.requests[sent:]] == [{"seen": [10, 30]}]


@pytest.mark.parametrize("lines", [LATEST, BY_TIME, SEQUENCE, TOTAL, 'ordering = "none"'])
def test_unchanged_stream_replays_to_the_same_in_any_page_size(inbox, monkeypatch, lines):
    monkeypatch.setattr(runner, "LONGEST_PAGE", 3)
    stream = inbox(lines)
    fill(stream, "ab", range(40, 0, -1))
    stream.send(event("a", 40, "other"), event("b", 40, "rival", data={"n": 0}), {"id": "bare"})
    done = replay(stream)
    assert (diff(done), done.failed) == ({} if lines == 'ordering = "none"' else {"same": 2}, 0)
    assert done.folded == sum(stream.counts("applied", "stale"))


def test_backfill_repeats_the_keys_and_carries_the_live_state(inbox, receiver):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1))
    inbox.configure("destinations.mail", receiver.table(stream.name))
    stream.send(event("a", 2))
    stream.deliver()
    done = replay(stream, effects="mail")
    stream.deliver()
    live, _, again = receiver.requests
    assert (receiver.delivered("a"), done.backfilled, done.suppressed) == ([2, 1, 2], 2, 0)
    assert again.headers["webhook-id"] == live.headers["webhook-id"]
    assert [request.message["version"] for request in receiver.requests] == [2, 2, 2]


def test_promotion_is_refused_while_applied_events_fail(inbox):
    projectors.FIXED.add("fix")
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1))
    clean = replay(stream, "clean")
    stream.send(event("a", 2, data={"needs": "fix"}), event("b", 1))
    projectors.FIXED.clear()
    failing = replay(stream)
    assert (failing.failed, failing.failures.get().error) == (1, "RuntimeError: fix is missing")
    with pytest.raises(Conflict, match="fail in this replay"):
        promote(failing)
    assert (promote(clean).status, stream.seen("a")) == ("done", [1, 2])


def test_rate_cancel_and_names(inbox, wait):
    stream = inbox(SEQUENCE)
    fill(stream, "a", range(1, 101))
    slow = replay(stream, rate=20)
    for _ in range(10):
        wait(milliseconds=100)
        finish(slow)
    assert (slow.status, slow.folded) == ("running", 21)
    with pytest.raises(Conflict, match="already a replay named trial"):
        replay(stream)
    assert finish(control.cancel(slow.pk, "tester")).status == "cancelled"
    assert (Projection.objects.count(), ReplayEvent.objects.count(), replay(stream).status) == (1, 0, "done")


def test_promoting_one_replay_or_changing_the_policy_outdates_the_others(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1))
    first, second = replay(stream, "first"), replay(stream, "second")
    promote(first)
    third = replay(stream, "third")
    inbox(TENFOLD, name=stream.name)
    assert [finish(one).status for one in (second, third)] == ["outdated"] * 2


def test_event_that_kills_the_worker_fails_alone(inbox):
    stream = inbox(SEQUENCE)
    fill(stream, "ab", [1])
    started = control.start(stream.name, "trial", "tester")
    runner.step(), runner.step()
    Replay.objects.update(strikes=6)
    assert (finish(started).failures.get().aggregate_id, diff(started)) == ("a", {"same": 1, "only_live": 1})


def test_change_of_order_pauses_until_a_replay_is_promoted(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 100, seq=1, account="k"), event("b", 50, seq=2, account="k"))
    old = stream.policy
    inbox(SEQUENCE, 'fields = { version = "body.seq", aggregate_id = "body.account" }', name=stream.name)
    stream.send(event("c", 1, seq=4, account="k"))
    # A process that still has the old policy takes an event in, and claims nothing.
    accept(old, [b'{"id": "late", "aggregate_id": "z", "version": 7, "seq": 3, "account": "k", "data": {"n": 7}}'])
    evaluation.watch()
    assert (stream.counts("pending"), Alert.objects.get().kind) == ((2,), "policy_changed")

    done = replay(stream)
    assert diff(done) == {"only_live": 2, "only_replay": 1}
    promote(done)
    assert not batches.run_next(old)
    stream.work()
    assert (stream.seen("k"), stream.aggregate("a"), stream.reasons()) == ([100, 50, 7, 1], None, [])
    assert diff(replay(stream, "again")) == {"same": 1}


def test_admin_can_confirm_that_old_and_new_agree_or_the_change_can_be_undone(inbox):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1), event("a", 3))
    for lines in (BY_TIME, f'{SEQUENCE}\nfields = {{ version = "body.seq || body.version" }}'):
        inbox(lines, name=stream.name)
        if lines == BY_TIME:
            with pytest.raises(Conflict, match="cannot be compared"):
                stored_policies.confirm(stream.name, "tester", "surely")
    stream.send(event("a", 2))
    assert stream.seen("a") == [1]
    stored_policies.confirm(stream.name, "tester", "seq is the same number")
    stream.work()
    assert stream.seen("a") == [1, 2, 3]
    inbox(LATEST, name=stream.name).send(event("a", 4))
    inbox(lines, name=stream.name).work()
    assert stream.seen("a") == [1, 2, 3, 4]


def test_observe_mode_sends_nothing(inbox, receiver):
    stream = inbox(SEQUENCE, 'mode = "observe"')
    inbox.configure("destinations.crm", receiver.table(stream.name))
    stream.send(event("a", 1))
    assert (stream.seen("a"), stream.deliveries.count()) == ([1], 0)
    with pytest.raises(BadRequest, match="observe"):
        replay(stream, effects="crm")


def test_formerly_stale_event_that_would_hold_a_sequence_fails_the_replay(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1), event("a", 3), event("a", 2, data={"reject": True}))
    inbox(SEQUENCE, name=stream.name)
    assert replay(stream).failed == 1


def test_replay_mends_what_was_read_under_fields_that_were_taken_back(inbox):
    stream = inbox(LATEST)
    inbox(LATEST, 'fields = { deleted = "body.gone" }', name=stream.name).send(event("a", 1, deleted=True))
    inbox(LATEST, name=stream.name)
    promote(replay(stream))
    assert stream.aggregate("a").deleted


def test_promotion_keeps_a_blind_tie_and_a_passed_version(inbox):
    plans, ledger = inbox(BY_TIME), inbox(SEQUENCE)
    plans.send(event("a", 5, "y"))
    done = replay(plans)
    plans.send(event("a", 5, "x", data={"plan": "other"}))
    ledger.send(event("a", 1), event("a", 2))
    corrections.withdraw(ledger.event("a-2").pk, "tester", "a mistake")
    ledger.work()
    promote(done), promote(replay(ledger))
    assert (plans.aggregate("a").tied, ledger.aggregate("a").version) == (True, 2)


def test_promoted_replay_stays_promoted_if_its_resending_keeps_dying(inbox, receiver):
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "state"'))
    fill(stream, "a", [1])
    resending = control.resend(promote(replay(stream)).pk, "crm", "tester")
    Replay.objects.update(strikes=6)
    assert (finish(resending).status, "resend" in resending.problem) == ("promoted", True)
