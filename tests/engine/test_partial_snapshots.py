"""Under `latest`, partial snapshots are laid over each other in version order, however they arrive."""

from itertools import permutations

import pytest

from ingest.aggregates import baselines, corrections
from ingest.models import AuditEntry
from ingest.replay import runner
from tests.support.engine import LATEST, MERGE, THIN
from tests.support.replays import diff, replay

A_DAY = 'keep_for = "1d"'


def part(version, data, name="a", *, id=None, type="thin", **fields):
    return {
        "id": id or f"{name}-{version}",
        "aggregate_id": name,
        "version": version,
        "type": type,
        "data": data,
    } | fields


CASES = {
    "merge": (
        MERGE,
        [(1, {"a": {"x": 1, "y": 1}, "b": 1}), (2, {"a": {"x": None}, "c": 2}), (3, {"a": {"z": 3}, "b": None})],
        {"a": {"y": 1, "z": 3}, "c": 2},
    ),
    "merge over a value that was no object": (
        MERGE,
        [(1, {"a": {"x": 1}}), (2, {"a": 5}), (3, {"a": {"y": 3}})],
        {"a": {"y": 3}},
    ),
    "a preset's goes by top-level key and keeps nulls": (
        THIN,
        [(1, {"a": {"x": 1}, "b": 1, "c": 1}), (2, {"a": {"y": 2}}), (3, {"b": None})],
        {"a": {"y": 2}, "b": None, "c": 1},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_order_gives_the_same_state(inbox, case):
    lines, history, state = CASES[case]
    stream = inbox(lines)
    for name, order in enumerate(permutations(history)):
        stream.send(*(part(version, data, str(name)) for version, data in order))
        assert stream.state(str(name)) == state
    assert diff(replay(stream)) == {"same": 6}


@pytest.mark.parametrize(
    ("lines", "cut", "state"),
    [
        (MERGE, {"deleted": True}, {"c": 3}),
        (THIN, {"deleted": True}, {"c": 3}),
        (THIN, {"type": "whole"}, {"b": 2, "c": 3}),
    ],
)
def test_delete_or_whole_snapshot_cuts_off_older_data(inbox, lines, cut, state):
    stream = inbox(lines)
    for name, order in enumerate(permutations([(1, {"a": 1}, {}), (2, {"b": 2}, cut), (3, {"c": 3}, {})])):
        stream.send(*(part(version, data, str(name), **more) for version, data, more in order))
        assert (stream.state(str(name)), stream.aggregate(str(name)).deleted) == (state, False)


@pytest.mark.parametrize("lines", [MERGE, THIN])
def test_late_event_that_adds_a_key_raises_the_revision_and_is_sent_as_stale(inbox, receiver, lines):
    stream = inbox(lines)
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "events"'))
    stream.send(part(3, {"a": 3}), part(2, {"a": 2}), part(1, {"a": 1, "b": 1}))
    stream.deliver()
    assert [(r.message["stale"], r.message["revision"], r.message["state"]) for r in receiver.requests] == [
        (False, 1, {"a": 3}),
        (True, 1, {"a": 3}),
        (True, 2, {"a": 3, "b": 1}),
    ]


def test_own_projector_gets_the_data_of_all_layers_in_a_replay_too(inbox, monkeypatch):
    monkeypatch.setattr(runner, "LONGEST_PAGE", 1)
    stream = inbox(THIN, 'projector = "tests.support.projectors:keys"')
    stream.send(*(part(version, {f"k{version}": 0}) for version in range(60, 0, -1)))
    assert (len(stream.state("a")["keys"]), diff(replay(stream))) == (60, {"same": 1})


@pytest.mark.parametrize("lines", [MERGE, THIN])
def test_keep_for_removes_only_what_later_events_hide(inbox, prune, lines):
    stream = inbox(lines, A_DAY)
    stream.send(part(2, {"a": 2, "b": 2}), part(3, {"a": 3}), part(4, {"a": 4}))
    prune()
    assert sorted(stream.events.values_list("external_id", flat=True)) == ["a-2", "a-4"]
    stream.send(part(1, {"a": 1, "b": 1, "c": 1}))
    assert (stream.state("a"), diff(replay(stream))) == ({"a": 4, "b": 2, "c": 1}, {"same": 1})


@pytest.mark.parametrize("lines", [MERGE, THIN])
def test_discarded_layer_and_new_baseline_show(inbox, lines):
    stream = inbox(lines)
    stream.send(part(2, {"a": 2, "b": 2}), part(3, {"a": 3, "c": 3}), part(4, {"d": 4}))
    corrections.withdraw(stream.event("a-3").pk, "tester", "a mistake")
    stream.work()
    assert stream.state("a") == {"a": 2, "b": 2, "d": 4}
    baselines.set_baselines(stream.name, [{"aggregate_id": "a", "version": 2, "state": {"z": 0}}], "tester")
    stream.work()
    assert (stream.state("a"), diff(replay(stream))) == ({"z": 0, "d": 4}, {"same": 1})


def test_layer_is_not_discarded_once_what_it_hid_is_gone(inbox, prune):
    stream = inbox(MERGE, A_DAY)
    stream.send(part(1, {"a": 1}), part(2, {"a": 2}), part(3, {"b": 3}))
    prune()
    corrections.withdraw(stream.event("a-2").pk, "tester", "a mistake")
    stream.work()
    assert (stream.state("a"), stream.event("a-2").state) == ({"a": 2, "b": 3}, "applied")
    assert AuditEntry.objects.filter(action="refold_failed").exists()


def test_chosen_rival_of_an_older_version_takes_its_place(inbox):
    stream = inbox(MERGE)
    stream.send(part(2, {"a": 2}), part(1, {"wrong": 1}), part(1, {"right": 1}, id="corrected"))
    stream.redrive(stream.letter(reason="version_conflict"))
    assert (stream.state("a"), diff(replay(stream))) == ({"a": 2, "right": 1}, {"same": 1})


def test_whole_snapshots_are_not_laid_over_each_other(inbox):
    stream = inbox(LATEST)
    stream.send(part(2, {"a": 2}), part(1, {"b": 1}))
    assert stream.state("a") == {"a": 2}
