"""The steps by which a preset's stored events follow its new rules, with work going on between them."""

import itertools

import pytest

from ingest.erasure import erasures
from ingest.models import Baseline, Payload, Stream
from ingest.models.decisions import AuditEntry
from ingest.models.upgrades import Upgrade
from ingest.retention import sweep
from ingest.streams import format1
from ingest.streams.presets import stripe
from ingest.upgrade import events, steps
from tests.upgrade.samples import account, product, summary

STRIPE = 'preset = "stripe"'
LIVE, TEST = "acct_1/account/acct_1", "test/acct_1/account/acct_1"


@pytest.fixture
def upgraded(inbox, monkeypatch):
    """A stream that took these events under format 1's preset, and is now active under today's."""
    monkeypatch.setattr(events, "STEP", 2)

    def upgraded(*sent, lines=(), before=lambda stream: None):
        with monkeypatch.context() as patch:
            patch.setattr(stripe, "PRESET", format1.preset(stripe.PRESET))
            stream = inbox(STRIPE, *lines)
            stream.send(*sent)
            before(stream)
        Upgrade.objects.create(stream=stream.name)
        return inbox(STRIPE, *lines, name=stream.name)

    return upgraded


def finish():
    while steps.step():
        pass
    assert steps.next_due() is None


def name(stream, id):
    return (stream.state(id) or {}).get("name")


def only_names(state, event):
    return {"name": event.data["name"]}


@pytest.mark.parametrize("steps_before", range(5))
def test_an_event_may_come_between_any_two_steps(upgraded, steps_before):
    modes = itertools.cycle([True, False])
    stream = upgraded(*(account(f"evt_{n}", n, f"v{n}", next(modes)) for n in (1, 2, 5, 6, 3, 4)))
    assert name(stream, LIVE) == "v6"
    for _ in range(steps_before):
        steps.step()
    stream.send(account("evt_late_test", 0, "late", False), account("evt_late_live", 0, "late", True))
    finish()
    assert (name(stream, LIVE), name(stream, TEST)) == ("v5", "v6")
    assert stream.reasons() == []


@pytest.mark.parametrize("steps_before", range(3))
def test_an_erasure_under_the_old_id_reaches_what_has_moved(upgraded, steps_before):
    stream = upgraded(*(product(f"evt_{n}", n, "prod_1", "private") for n in range(3)))
    for _ in range(steps_before):
        steps.step()
    erasures.erase(stream.name, "product/prod_1", "ada", "asked for")
    finish()
    stream.send(product("evt_next", 9, "prod_1", "private"))
    assert (stream.state("test/product/prod_1"), Payload.objects.exclude(body=b"").count()) == (None, 0)


def test_an_erasure_covers_an_event_that_had_no_aggregate(upgraded):
    stream = upgraded(summary("evt_old", 1, ["private"]))
    stream.send(summary("evt_new", 2, ["private"]))
    erasures.erase(stream.name, stream.event("evt_new").aggregate_id, "ada", "asked for")
    finish()
    assert Payload.objects.exclude(body=b"").count() == 0


def test_a_later_erasure_of_the_live_aggregate_spares_the_test_one(upgraded):
    stream = upgraded(account("evt_1", 1, "live", True))
    finish()
    erasures.erase(stream.name, LIVE, "ada", "asked for")
    stream.send(account("evt_2", 2, "sandbox", False))
    assert name(stream, TEST) == "sandbox"


def test_keep_for_removes_nothing_under_the_old_ids(upgraded, wait):
    stream = upgraded(
        account("evt_1", 1, "live", True), account("evt_2", 2, "sandbox", False), lines=['keep_for = "1d"']
    )
    wait(days=2)
    assert not sweep.step()
    finish()
    assert sweep.step()
    assert (name(stream, LIVE), name(stream, TEST)) == ("live", "sandbox")


def test_waiting_events_and_rivals_for_an_id_move_too(upgraded):
    rival = product("evt_1", 1, "prod_1", "rival")
    stream = upgraded(
        product("evt_1", 1, "prod_1", "first"),
        rival,
        before=lambda old: old.store(product("evt_2", 2, "prod_1", "second")),
    )
    finish()
    stream.work()
    assert (name(stream, "test/product/prod_1"), stream.state("product/prod_1")) == ("second", None)
    assert (stream.store(rival), stream.letter().aggregate_id) == ((0, 1, 0), "test/product/prod_1")


def test_a_folded_history_follows_with_its_baseline(upgraded, wait):
    def prune(old):
        wait(days=2)
        sweep.step()
        old.send(product("evt_2", 2, "prod_1", "b"))
        assert Baseline.objects.get().aggregate_id == "product/prod_1"

    lines = ['ordering = "none"', 'projector = "tests.upgrade.test_steps:count"', 'keep_for = "1d"']
    stream = upgraded(product("evt_1", 1, "prod_1", "a"), lines=lines, before=prune)
    finish()
    assert (stream.state("test/product/prod_1"), stream.state("product/prod_1")) == ({"events": 2}, None)


def count(state, event):
    return {"events": (state or {"events": 0})["events"] + 1}


def test_a_projector_that_fails_is_reported_and_holds_nothing_up(upgraded):
    lines = ['projector = "tests.upgrade.test_steps:only_names"']
    stream = upgraded(summary("evt_1", 1, ["a"]), product("evt_2", 1, "prod_1", "first"), lines=lines)
    finish()
    told = AuditEntry.objects.get(action="refold_failed")
    assert (told.aggregate_id, "KeyError" in told.note) == (stream.event("evt_1").aggregate_id, True)
    assert (name(stream, "test/product/prod_1"), stream.reasons()) == ("first", [])
    assert not Stream.objects.get(name=stream.name).unsettled
