"""Any arrival order gives the state that a plain reading of the history gives."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from ingest.apply import batches
from ingest.apply.loading import holds
from ingest.models import Task
from ingest.values.lifecycle import State
from tests.support.engine import BY_TIME, LATEST, SEQUENCE, TOTAL, event


def highest(events):
    winner = max(events, key=lambda e: (e["version"], e["deleted"], e["data"]["rank"], e["id"]))
    return winner["data"], winner["deleted"]


def unbroken_run(events):
    by_version = {e["version"]: e for e in events}
    seen = []
    while len(seen) + 1 in by_version:
        seen.append(len(seen) + 1)
    return ({"seen": seen}, by_version[len(seen)]["deleted"]) if seen else None


def added_up(events):
    return {"sum": sum(e["data"]["n"] for e in events)}, any(e["deleted"] for e in events)


ORDERINGS = {
    "latest": (LATEST, highest, False),
    "latest-with-ties": (f'{BY_TIME}\ntie_break = ["body.data.rank"]', highest, True),
    "sequence": (SEQUENCE, unbroken_run, False),
    "none": (TOTAL, added_up, True),
}


@st.composite
def histories(draw, versions_repeat):
    """A history with some events lost, and the requests that deliver it: shuffled, repeated and delayed."""
    facts = st.tuples(
        st.sampled_from("ab"), st.integers(1, 3 if versions_repeat else 7), st.booleans(), st.integers(0, 1)
    )
    drawn = draw(st.lists(facts, min_size=3, max_size=14, unique_by=None if versions_repeat else lambda f: f[:2]))
    history = [
        event(aggregate, version, f"e{index}", deleted=deleted, data={"rank": rank})
        for index, (aggregate, version, deleted, rank) in enumerate(drawn)
    ]
    arrivals = draw(st.permutations(history + draw(st.lists(st.sampled_from(history), max_size=4))))
    pauses = st.sampled_from(["same request", "next request", "one small batch", "work", "six minutes"])
    return history, [(one, draw(pauses)) for one in arrivals]


def deliver(stream, steps, wait):
    request = []
    for one, then in steps:
        request.append(one)
        if then == "same request":
            continue
        stream.store(*request)
        request = []
        if then == "one small batch":
            Task.objects.update(batch_limit=1)
            batches.run_next(stream.policy)
        elif then != "next request":
            wait(minutes=6 if then == "six minutes" else 0)
            stream.work()
    stream.store(*request)
    stream.work()


@pytest.mark.parametrize("ordering", ORDERINGS)
@seed(20260301)
@settings(max_examples=50, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_order_gives_the_same_state(inbox, wait, monkeypatch, ordering, data):
    lines, model, versions_repeat = ORDERINGS[ordering]
    history, steps = data.draw(histories(versions_repeat))
    # Short enough for these histories to need several batches.
    monkeypatch.setattr(holds, "MOST_PARKED", data.draw(st.sampled_from([2, 1000])))
    inbox.tables.clear()
    stream = inbox(lines)
    deliver(stream, steps, wait)

    for aggregate in {one["aggregate_id"] for one in history}:
        row = stream.aggregate(aggregate)
        own = [one for one in history if one["aggregate_id"] == aggregate]
        assert (row and (row.state, row.deleted)) == model(own)
        if ordering == "sequence":
            absent = set(range(1, max(e["version"] for e in own))) - {e["version"] for e in own}
            gap = stream.gap(aggregate)
            assert {v for low, high in (gap.missing if gap else []) for v in range(low, high + 1)} == absent
    stored = Counter(stream.events.values_list("state", flat=True))
    assert stream.counts(*State, "duplicates") == (*(stored[state] for state in State), len(steps) - len(history))
    assert set(stream.reasons()) <= {"gap_timeout"}
    assert all(stream.outcomes(one["id"]).count("applied") <= 1 for one in history)
    assert not Task.objects.exists()
