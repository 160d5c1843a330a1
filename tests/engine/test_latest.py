import itertools
import random

import pytest
from django.db import transaction
from django.utils import timezone

from ingest import ordering
from ingest.apply import claims, writer
from ingest.ordering import ties
from ingest.ordering.facts import Aggregate, Snapshot
from tests.support import projectors
from tests.support.engine import BY_TIME, EPOCH, HISTORY, LATEST, ONE_TRY, event

NOON = "2026-03-01T12:00:00Z"


def test_late_event_is_stale_and_a_repeat_is_a_duplicate(inbox):
    stream = inbox(LATEST)
    starter = event("sub", 7, data={"plan": "starter"})
    stream.send(starter, event("sub", 6, data={"plan": "pro"}), starter)
    row = stream.aggregate("sub")
    assert (row.state["plan"], row.version, row.revision) == ("starter", 7, 1)
    assert stream.counts("applied", "stale", "duplicates", "pending") == (1, 1, 1, 0)
    assert stream.outcomes("sub-7") == ["applied", "duplicate"]


def test_only_a_higher_version_lifts_a_tombstone(inbox):
    stream = inbox(LATEST)
    stream.send(event("u", 2, deleted=True), event("u", 1))
    assert (stream.aggregate("u").deleted, stream.state("u")) == (True, {"n": 2})
    stream.send(event("u", 3))
    assert (stream.aggregate("u").deleted, stream.state("u")) == (False, {"n": 3})


@pytest.mark.parametrize(
    ("kind", "lower", "higher"),
    [
        ("counter", "9", "10"),
        ("counter", 10**38 - 2, 10**38 - 1),
        ("counter", 0, "001"),
        ("time", "2026-03-01T12:00:00+02:00", "2026-03-01 10:30:00"),
        ("time", "2026-03-01T10:00:00.000000001Z", "2026-03-01T10:00:00.000000002Z"),
        ("time", 1772359200, 1772359200001),
        ("text", "10", "9"),
        ("text", "Z", "a"),
        ("text", "\uffff", "\U00010000"),
    ],
)
def test_higher_version_wins_in_either_order(inbox, kind, lower, higher):
    stream = inbox(LATEST, f'version_type = "{kind}"')
    stream.send(event("a", lower), event("a", higher), event("b", higher), event("b", lower))
    assert stream.state("a") == stream.state("b") == {"n": higher}


def test_epoch_outranks_version(inbox):
    stream = inbox(LATEST, EPOCH)
    stream.send(event("a", 40), event("a", 1, epoch=1), event("a", 41))
    assert (stream.state("a"), stream.aggregate("a").revision, stream.reasons()) == ({"n": 1}, 2, [])


@pytest.mark.parametrize(
    ("tied", "winner"),
    [
        ([("z", {"rank": 1}, False), ("a", {"rank": 10}, False), ("m", {"rank": 2.5}, False)], "a"),
        ([("z", {"rank": 9}, False), ("a", {"rank": 1}, True), ("m", {"rank": 2}, False)], "a"),
        ([("x", {"rank": 1}, False), ("z", {"rank": 1}, False), ("y", {"rank": 1}, False)], "z"),
        ([("z", {}, False), ("a", {"rank": "text"}, False), ("m", {"rank": 2}, False)], "a"),
    ],
)
def test_tie_is_decided_by_delete_then_tie_break_then_id(inbox, tied, winner):
    stream = inbox(BY_TIME, 'tie_break = ["body.data.rank"]')
    for index, order in enumerate(itertools.permutations(tied)):
        stream.send(
            *(event(index, NOON, f"{id}{index}", data=data | {"id": id}, deleted=gone) for id, data, gone in order)
        )
        assert stream.state(str(index))["id"] == winner


def test_resent_content_takes_part_in_a_tie_under_its_new_id(inbox):
    stream = inbox(BY_TIME)
    for index, order in enumerate(itertools.permutations([("x", "pro"), ("y", "free"), ("z", "pro")])):
        stream.send(*(event(index, NOON, f"{id}{index}", data={"plan": plan}) for id, plan in order))
        assert stream.state(str(index))["plan"] == "pro"


def test_far_future_time_cannot_freeze_an_aggregate(inbox):
    stream = inbox(BY_TIME)
    stream.send(event("a", "2099-01-01T00:00:00Z"), event("a", NOON))
    assert (stream.state("a"), stream.reasons()) == ({"n": NOON}, ["validation_failed"])


def test_same_counter_is_stale_or_a_conflict_by_its_content(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1), event("a", 1, "resent"), event("a", 1, "other", data={"n": 99}))
    assert (stream.event("resent").state, stream.reasons(), stream.state("a")) == (
        "stale",
        ["version_conflict"],
        {"n": 1},
    )
    stream.redrive(stream.letter())
    assert (stream.state("a"), stream.aggregate("a").revision, stream.event("a-1").state) == ({"n": 99}, 2, "stale")


def test_fingerprint_leaves_out_the_id_when_the_data_is_the_whole_body(inbox):
    stream = inbox(LATEST)
    stream.send(*({"id": id, "aggregate_id": "a", "version": 1, "plan": "pro"} for id in "xy"))
    assert stream.counts("applied", "stale", "dead") == (1, 1, 0)
    assert stream.state("a")["id"] == "x"


def test_redrive_never_puts_an_older_version_over_a_newer(inbox):
    stream = inbox(LATEST, HISTORY, ONE_TRY)
    stream.send(event("a", 6, data={"needs": "fix"}), event("a", 7))
    projectors.FIXED.add("fix")
    stream.redrive(stream.letter())
    assert (stream.seen("a"), stream.outcomes("a-6")) == ([7], ["handler_error", "stale"])


def test_the_sql_write_itself_refuses_to_lower_a_version(inbox):
    stream = inbox(LATEST, EPOCH)
    stream.send(event("a", 10))
    turn = ordering.decide(stream.policy, Aggregate("a"), None, timezone.now())
    turn.current = Snapshot(epoch=0, version=9, revision=5, state=b"{}", deleted=False, event_pk=1)
    with pytest.raises(writer.GuardRefused), transaction.atomic():
        writer.write_projections([(claims.Batch(stream.policy, generation=1), [turn])], timezone.now())
    assert stream.state("a") == {"n": 10}


def test_unordered_types_touch_no_projection_and_need_no_version(inbox):
    stream = inbox(LATEST, 'unordered_types = ["payment.*"]')
    stream.send(event("a", 1), event("a", 9, type="payment.failed"), {"id": "ping", "type": "payment.ping"})
    assert (stream.state("a"), stream.counts("applied", "dead")) == ({"n": 1}, (3, 0))


@pytest.mark.parametrize("seed", range(4))
def test_a_large_tie_ends_as_if_each_event_met_all_others_but_meets_few(inbox, monkeypatch, seed):
    dice, compared, rule = random.Random(seed), [], ties.rule
    events = [
        event("a", NOON, f"e{n:03}", data={"rank": n // 150, "odd": dice.random() < 0.005}, deleted=n % 97 == seed == 3)
        for n in dice.sample(range(300), 300)
    ]

    def outcome():
        stream = inbox(BY_TIME, 'tie_break = ["body.data.rank"]')
        stream.store(*events)
        stream.work()
        row = stream.aggregate("a")
        return row.state, row.tied, row.revision, list(stream.events.values_list("state", "reason", "error"))

    monkeypatch.setattr("ingest.apply.stream_projector.BUDGET_SECONDS", 60)
    monkeypatch.setattr(ties, "rule", lambda *given, **more: compared.append(len(given[1])) or rule(*given, **more))
    found = outcome()
    assert max(compared[ties.MOST_COMPARED :]) <= 4
    monkeypatch.setattr(ties, "shortlist", lambda *_: [])
    assert found == outcome()


def test_winner_of_a_crowded_tie_is_not_forgotten(inbox):
    stream = inbox(BY_TIME)
    stream.send(event("a", NOON, "b", data={"plan": "pro"}), event("a", NOON, "z", data={"plan": "pro"}))
    stream.store(*(event("a", NOON, f"a{index}", data={"plan": index}) for index in range(150)))
    stream.send(event("a", NOON, "m", data={"plan": "free"}))
    assert stream.aggregate("a").event.external_id == "z"
