"""A tie can be settled without a new revision, so a replay does not see it move."""

from ingest.aggregates import corrections
from tests.support.engine import BY_TIME, event
from tests.support.replays import promote, replay


def test_promotion_does_not_reopen_a_tie_that_was_settled_meanwhile(inbox):
    stream = inbox(BY_TIME)
    for name in "ab":
        stream.send(event(name, 5, f"{name}-y"), event(name, 5, f"{name}-x", data={"plan": "other"}))
    done = replay(stream)
    corrections.choose(stream.event("a-y").pk, "tester")
    stream.work()
    assert promote(done).status == "promoted"
    assert [stream.aggregate(name).tied for name in "ab"] == [False, True]
