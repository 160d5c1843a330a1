"""Each race is forced: one side stops at a known point, on its own connection, while the other runs."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection, transaction

from ingest.apply import batches, writer
from ingest.db import sql
from ingest.deadletters import letters
from ingest.erasure import erasures
from ingest.models import AuditEntry, Erasure, InboxEntry, Projection
from ingest.replay import control, pages, runner
from ingest.retention import removal as retention_removal
from ingest.values.errors import Conflict
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, TOTAL, event
from tests.support.replays import diff, finish
from tests.support.service import eventually

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def elsewhere():
    """Runs a function on another connection, and gives its future."""

    def run(function, *arguments):
        try:
            return function(*arguments)
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        yield lambda function, *arguments: pool.submit(run, function, *arguments)


@pytest.fixture
def stalled_batch(elsewhere, monkeypatch):
    """Starts a batch, and stops it after it has decided and before it writes. Gives the function that lets it go on."""
    decided, resume, write = threading.Event(), threading.Event(), writer.write

    def write_later(*arguments):
        if threading.current_thread() is not threading.main_thread():
            decided.set()
            assert resume.wait(20)
        write(*arguments)

    def start(stream):
        future = elsewhere(batches.run_next, stream.policy)
        assert decided.wait(20)
        return lambda: (resume.set(), future.result())

    monkeypatch.setattr(writer, "write", write_later)
    yield start
    resume.set()


def until_someone_waits_for_us():
    eventually(lambda: sql.run("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"))


@pytest.mark.parametrize(("first_commits", "answer"), [(True, (0, 1, 0)), (False, (1, 0, 0))])
def test_same_event_twice_at_once_is_stored_once(inbox, elsewhere, first_commits, answer):
    stream = inbox(TOTAL)
    with transaction.atomic():
        stream.store(event("s", 5))
        second = elsewhere(stream.store, event("s", 5))
        until_someone_waits_for_us()
        transaction.set_rollback(not first_commits)
    assert second.result() == answer
    stream.work()
    assert stream.state("s") == {"sum": 5}


def test_crossing_batches_do_not_deadlock(inbox, elsewhere):
    stream = inbox(LATEST)
    for round in range(3):
        events = [event(f"{round}-{name}", 1) for name in range(400)]
        both = [elsewhere(stream.store, *events), elsewhere(stream.store, *reversed(events))]
        assert sorted(future.result() for future in both) == [(0, 400, 0), (400, 0, 0)]


@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 1)], ids=["follower-during-fill", "fill-during-parking"])
def test_fill_against_its_follower(inbox, stalled_batch, first, second):
    stream = inbox(SEQUENCE)
    stream.store(event("a", first))
    finish = stalled_batch(stream)
    stream.send(event("a", second), event("other", 1))
    assert (stream.seen("a"), stream.seen("other")) == ([], [1])
    finish()
    stream.work()
    assert (stream.seen("a"), stream.gap("a"), stream.counts("pending", "parked")) == ([1, 2], None, (0, 0))


def test_event_that_commits_after_a_later_one_is_not_missed(inbox, elsewhere):
    stream = inbox(SEQUENCE)
    with transaction.atomic():
        stream.store(event("a", 1))
        elsewhere(stream.send, event("a", 2)).result()
    stream.work()
    assert stream.seen("a") == [1, 2]


def test_discard_against_healing(inbox, stalled_batch, wait):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 2), event("a", 3))
    wait(minutes=5)
    stream.work()
    stream.store(event("a", 1))
    finish = stalled_batch(stream)
    stream.discard(stream.letter(external_id="a-2"))
    finish()
    stream.work()
    assert (stream.seen("a"), stream.counts("applied", "discarded", "dead")) == ([1, 3], (2, 1, 0))


def test_redrive_from_two_browsers_acts_once(inbox, elsewhere):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1, data={"needs": "fix"}))
    letter = stream.letter()
    with transaction.atomic():
        letters.redrive(letter.pk, "first")
        second = elsewhere(letters.redrive, letter.pk, "second")
        until_someone_waits_for_us()
    assert isinstance(second.exception(), Conflict)
    stream.work()
    assert (stream.outcomes("a-1"), AuditEntry.objects.get().actor) == (["handler_error"] * 2, "first")


def compare_next(stream):
    """A replay whose next step is the comparison, and whose one aggregate has moved on since it was folded."""
    stream.send(event("a", 1))
    replay = control.start(stream.name, "trial", "tester")
    while replay.phase != "compare":
        runner.step()
        replay.refresh_from_db()
    stream.send(event("a", 2))
    return replay


def test_replay_compares_an_aggregate_that_never_holds_still(inbox, elsewhere, monkeypatch):
    stream = inbox(SEQUENCE)
    replay, fold, versions = compare_next(stream), pages.fold, itertools.count(3)

    def fold_while_it_moves(*arguments):
        elsewhere(stream.send, event("a", next(versions))).result()
        fold(*arguments)

    monkeypatch.setattr(pages, "fold", fold_while_it_moves)
    assert (diff(finish(replay)), stream.seen("a")) == ({"same": 1}, [1, 2, 3])


def test_comparison_brings_back_nothing_that_was_erased_as_it_began(inbox, elsewhere, monkeypatch):
    stream = inbox(SEQUENCE)
    replay, take_step = compare_next(stream), runner._take_step
    stream.send(event("b", 1))

    def erase_first(*arguments):
        monkeypatch.setattr(runner, "_take_step", take_step)
        if not Erasure.objects.exists():
            elsewhere(erasures.erase, stream.name, "b", "tester", "asked to").result()
        take_step(*arguments)

    monkeypatch.setattr(runner, "_take_step", erase_first)
    assert diff(finish(replay)) == {"same": 1}
    assert [row.state for row in Projection.objects.filter(aggregate_id="b")] == [None, None]


def test_removing_an_event_while_its_duplicate_is_stored_still_marks_its_id(inbox, elsewhere):
    stream = inbox(TOTAL)
    stream.send(event("a", 1))
    with transaction.atomic():
        stream.store(event("a", 1))
        removal = elsewhere(
            transaction.atomic(retention_removal.remove), stream.policy, {stream.event("a-1").pk: "applied"}
        )
        until_someone_waits_for_us()
    removal.result()
    assert (stream.events.count(), InboxEntry.objects.get().event_id) == (0, 0)


def test_failure_to_store_leaves_the_callers_transaction_usable(inbox, elsewhere):
    stream = inbox(TOTAL)

    @transaction.atomic
    def host():
        stream.store(event("own", 1))
        sql.run("SET LOCAL lock_timeout = '10ms'")
        with pytest.raises(OperationalError):
            stream.store(event("locked", 1))

    with transaction.atomic():
        stream.store(event("locked", 1))
        elsewhere(host).result()
    assert [one.external_id for one in stream.events] == ["locked-1", "own-1"]


def test_discard_that_waited_for_a_redrive_finds_the_event_in_its_new_partition(inbox, elsewhere):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1, data={"needs": "fix"}))
    letter = stream.letter()
    with transaction.atomic():
        letters.redrive(letter.pk, "first")
        discard = elsewhere(letters.discard, letter.pk, "second", "not needed")
        until_someone_waits_for_us()
    assert "pending" in str(discard.exception())


def test_erasure_that_waited_for_a_redrive_still_erases(inbox, elsewhere):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1, data={"needs": "fix"}))
    with transaction.atomic():
        letters.redrive(stream.letter().pk, "first")
        erasure = elsewhere(erasures.erase, stream.name, "a", "second", "asked to")
        until_someone_waits_for_us()
    assert (erasure.result().events_erased, stream.counts("pending", "dead", "discarded")) == (1, (0, 0, 1))


def test_a_locked_row_of_one_stream_keeps_no_lease_of_another(inbox, elsewhere):
    free, locked = streams = [inbox(LATEST), inbox(LATEST)]
    for stream in streams:
        stream.send(event("a", 1))
        stream.store(event("a", 2))
    with transaction.atomic():
        Projection.objects.select_for_update().get(stream=locked.name)
        elsewhere(batches.run_together, [stream.policy for stream in streams]).result(20)
        elsewhere(free.work).result(20)
    assert (free.state("a"), locked.state("a")) == ({"n": 2}, {"n": 1})
