"""Verdicts follow the current facts, whatever an attempt or a decision once said."""

from ingest.aggregates import baselines, corrections, verdicts
from ingest.aggregates.verdicts import Condition, Emptiness, EventRole
from tests.support.engine import BY_TIME, event

NOON = "2025-01-01T12:00:00Z"


def verdict(stream, id="a"):
    return verdicts.of_aggregate(stream.name, id)


def given_up(stream):
    return [one.span[1:] for one in verdict(stream).given_up]


def test_a_version_is_given_up_until_it_counts(ledger):
    ledger.send(event("a", 1), event("a", 5))
    assert verdict(ledger).condition == Condition.MISSING
    ledger.skip("a")
    assert (verdict(ledger).condition, given_up(ledger)) == (Condition.SETTLED, [(2, 4)])
    ledger.send(event("a", 3))
    assert (verdict(ledger).condition, given_up(ledger)) == (Condition.FAILING, [(2, 4)])
    ledger.redrive(ledger.letter())
    assert (verdict(ledger).condition, given_up(ledger)) == (Condition.SETTLED, [(4, 4), (2, 2)])
    baselines.set_baselines("ledger", [{"aggregate_id": "a", "version": 2, "state": {"seen": []}}], "root")
    assert (verdict(ledger).condition, given_up(ledger)) == (Condition.PENDING, [(4, 4)])


def test_an_event_that_was_taken_out_leaves_its_version_out(ledger):
    ledger.send(event("a", 1), event("a", 2))
    corrections.withdraw(ledger.event("a-1").pk, "root", "a test event")
    ledger.work()
    assert (verdict(ledger).withdrawn, verdict(ledger).emptiness) == ([(0, 1, 1)], None)
    corrections.withdraw(ledger.event("a-2").pk, "root", "a test event")
    ledger.work()
    assert (verdict(ledger).withdrawn, verdict(ledger).emptiness) == ([(0, 1, 2)], Emptiness.DISCARDED)


def test_the_holder_of_a_version_follows_discards(plans):
    plans.send(event("a", 6), event("a", 7), event("a", 5), event("a", 7, "rival", data={"other": 1}))
    roles = [verdicts.of_event(one).role for one in plans.events]
    assert roles == [EventRole.EARLIER, EventRole.CURRENT, EventRole.LATE, EventRole.UNSETTLED]
    assert verdict(plans).condition == Condition.FAILING
    assert verdicts.of_event(plans.event("rival")).holder == plans.event("a-7")
    corrections.withdraw(plans.event("a-7").pk, "root", "a test event")
    plans.work()
    assert verdicts.of_event(plans.event("a-7")).role == EventRole.DISCARDED
    assert verdicts.of_event(plans.event("rival")).holder != plans.event("a-7")


def test_the_loser_of_a_tie_is_displaced(inbox):
    stream = inbox(BY_TIME)
    stream.send(event("a", NOON, "x", data={"status": "paid"}), event("a", NOON, "y", data={"status": "open"}))
    assert verdict(stream).condition == Condition.TIED
    assert [verdicts.of_event(one).role for one in stream.events] == [EventRole.DISPLACED, EventRole.CURRENT]
    corrections.choose(stream.event("x").pk, "ada")
    stream.work()
    assert verdict(stream).condition == Condition.SETTLED
    assert [verdicts.of_event(one).role for one in stream.events] == [EventRole.CURRENT, EventRole.DISPLACED]
