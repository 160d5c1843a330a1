from datetime import datetime

import pytest

from ingest.deadletters import letters
from ingest.deadletters.selection import Selection
from ingest.models import Projection, Stream
from ingest.operations import control, runner
from ingest.operations.words import Action
from ingest.streams import broker
from ingest.values.errors import BadRequest, Conflict
from tests.support.engine import HISTORY, LATEST, SEQUENCE, event
from tests.support.replays import diff, replay


def old(version, name="a"):
    return event(name, version, f"{name}-old-{version}", occurred_at=f"2026-01-01T00:00:{version:02}Z")


def new(version, name="a"):
    return event(
        name, version, f"{name}-new-{version}", occurred_at=f"2026-06-01T00:00:{version:02}Z", data={"n": -version}
    )


def accept(stream, **options):
    letters.accept_reset(stream.letter(reason="version_reset").pk, "tester", **options)
    stream.work()


@pytest.mark.parametrize("order", [1, -1])
def test_reset_is_caught_whichever_comes_first_and_holds_until_accepted(inbox, order):
    stream = inbox(LATEST, HISTORY)
    stream.send(*[old(40), new(1)][::order], new(3), new(2))
    assert (stream.reasons(), stream.counts("parked"), stream.gap("a").gap.holder) == (
        ["version_reset"],
        (2,),
        stream.letter(),
    )
    revision = stream.aggregate("a").revision
    accept(stream)
    stream.send(old(41))
    row = stream.aggregate("a")
    assert (row.state, row.epoch, row.revision > revision, stream.gap("a")) == ({"seen": [-3]}, 1, True, None)
    assert (stream.counts("dead", "parked", "pending"), diff(replay(stream))) == ((0, 0, 0), {"same": 1})


def test_sequence_starts_again_with_its_state_carried_over(inbox):
    stream = inbox(SEQUENCE)
    stream.send(old(1), old(2), old(3), new(2), new(4), new(1))
    accept(stream)
    assert (stream.seen("a"), stream.gap("a").missing) == ([1, 2, 3, -1, -2], [(3, 3)])
    stream.send(new(3), old(4))
    assert (stream.seen("a"), stream.reasons()) == ([1, 2, 3, -1, -2, -3, -4], ["arrived_after_skip"])
    stream.redrive(stream.letter())
    assert (stream.seen("a"), diff(replay(stream))) == ([1, 2, 3, 4, -1, -2, -3, -4], {"same": 1})


def test_parked_event_is_tested_when_its_turn_comes(inbox):
    stream = inbox(SEQUENCE)
    stream.send(old(2), new(1))
    assert (stream.seen("a"), stream.letter(reason="version_reset").external_id) == ([-1], "a-old-2")


@pytest.mark.parametrize(("action", "seen"), [("redrive", [42]), ("discard", [41])])
def test_redrive_says_that_it_is_none_and_discard_only_lifts_the_hold(inbox, action, seen):
    stream = inbox(LATEST, HISTORY)
    stream.send(new(40), old(42), event("a", 41))
    getattr(stream, action)(stream.letter())
    assert (stream.seen("a"), stream.counts("dead", "parked")) == (seen, (0, 0))


@pytest.mark.parametrize("skew", ["off", "200d"])
def test_within_the_skew_version_alone_decides(inbox, skew):
    stream = inbox(LATEST, f'clock_skew = "{skew}"')
    stream.send(old(40), new(1))
    assert stream.counts("stale", "dead") == (1, 0)


def test_boundary_can_be_chosen_between_the_two(inbox):
    stream = inbox(LATEST)
    stream.send(old(40), new(1))
    with pytest.raises(BadRequest, match="must lie between"):
        accept(stream, boundary=datetime.fromisoformat("2026-07-01T00:00Z"))
    accept(stream, boundary=datetime.fromisoformat("2026-05-01T00:00Z"))
    stream.send(event("a", 41, occurred_at="2026-04-01T00:00:00Z"))
    assert (stream.state("a"), stream.reasons()) == ({"n": -1}, [])


def test_resets_are_accepted_in_bulk(inbox, wait):
    stream = inbox(LATEST)
    stream.send(*(side(version, name) for name in "abc" for side, version in ((old, 40), (new, 1))), b"{")
    operation = control.create(Action.ACCEPT_RESET, Selection(stream=stream.name), "tester")
    control.start(operation.pk, "tester")
    for _ in range(3):
        runner.step(), stream.work(), wait(seconds=1)
    operation.refresh_from_db()
    assert (operation.preview, operation.outcomes, operation.status) == ({"accept_reset": 3}, {"applied": 3}, "done")


def test_reset_that_shows_only_as_a_conflict_can_be_accepted(inbox):
    stream = inbox(SEQUENCE)
    stream.send(old(1), old(2), new(3), new(1), new(2), old(1, "b"), event("b", 1, "rival", data={"n": 9}))
    letters.accept_reset(stream.letter(external_id="a-new-1").pk, "tester")
    stream.work()
    assert (stream.seen("a"), diff(replay(stream))) == ([1, 2, -1, -2, -3], {"same": 2})
    with pytest.raises(Conflict, match="version reset"):
        letters.accept_reset(stream.letter().pk, "tester")


def test_an_accepted_reset_passes_the_floor_of_a_restore(inbox):
    stream = inbox(LATEST)
    stream.send(new(1), old(40))
    Stream.objects.update(revision_floor=5000)
    letters.accept_reset(stream.letter(reason="version_reset").pk, "tester")
    assert list(Projection.objects.values_list("epoch", "revision")) == [(1, 5001)]


@pytest.mark.parametrize("order", [(1, 2, 3, 4), (3, 4, 2, 1), (4, 1, 2, 3)])
def test_reset_that_repeats_the_amounts_is_caught(inbox, order):
    stream = inbox(SEQUENCE)
    stream.send(*(side | {"data": {"n": 10}} for side in [old(1), old(2), old(3), *map(new, order)]))
    assert stream.reasons() == ["version_reset"]
    accept(stream)
    assert (sum(stream.seen("a")), stream.reasons(), diff(replay(stream))) == (70, [], {"same": 1})


def test_same_content_at_another_time_is_a_repeat_once_an_operator_says_so(inbox):
    stream = inbox(SEQUENCE)
    stream.send(old(1), new(1) | {"data": old(1)["data"]})
    stream.redrive(stream.letter(reason="version_reset"))
    assert (stream.seen("a"), stream.event("a-new-1").reason, stream.reasons()) == ([1], "repeat", [])


@pytest.mark.parametrize(("partition", "reasons", "state"), [(0, [], "first"), (1, ["version_reset"], "second")])
def test_key_that_moves_partition_is_caught_within_the_skew(inbox, partition, reasons, state):
    stream = inbox(LATEST, 'fields = { aggregate_id = "key", version = "offset" }')
    for value, place in (("first", (0, 900, 1772359200000)), ("second", (partition, 3, 1772359200005))):
        stream.store({"value": value}, headers=broker.place("plans", *place, key="a"))
        stream.work()
    assert stream.reasons() == reasons
    if reasons:
        accept(stream)
    assert stream.state("a") == {"value": state}
