"""Each tie, in every order of arrival. The ids are chosen so that they alone would pick the wrong event."""

from itertools import permutations

import pytest

from ingest.aggregates import corrections
from tests.senders.requests import GITHUB, NOON, PADDLE, SHOPIFY, STRIPE, github, paddle, shopify, stripe, stripe_event
from tests.support import replays


def step(id, action, previous=None, **fields):
    return id, action, previous, fields


def stripe_request(kind, key, id, action, previous, fields):
    return stripe(stripe_event(f"{key}-{id}", f"{kind}.{action}", {"object": kind, "id": key} | fields, previous))


CHAIN = [step("z", "updated", {"n": 0}, n=1), step("y", "updated", {"n": 1}, n=2), step("x", "updated", {"n": 2}, n=3)]
STRIPE_TIES = {
    "created loses": ("customer", "a", False, [step("z", "created", n=1), step("a", "updated", n=2)]),
    "deleted wins": ("customer", "a", False, [step("z", "updated", {"n": 2}, n=1), step("a", "deleted", n=2)]),
    "invoice": (
        *("invoice", "a", False),
        [step("z", "updated", status="draft"), step("y", "finalized", status="open"), step("a", "paid", status="paid")],
    ),
    "status before previous_attributes": (
        *("subscription", "a", False),
        [step("z", "updated", {"n": 1}, status="incomplete", n=2), step("a", "updated", status="active", n=1)],
    ),
    "payment": (
        *("payment_intent", "a", False),
        [step("z", "processing", status="processing"), step("a", "succeeded", status="succeeded")],
    ),
    "checkout": (
        *("checkout.session", "a", False),
        [
            step("z", "completed", status="complete", payment_status="unpaid"),
            step("a", "async_payment_succeeded", status="complete", payment_status="paid"),
        ],
    ),
    "payout": ("payout", "a", False, [step("z", "updated", status="in_transit"), step("a", "paid", status="paid")]),
    "failed payout": ("payout", "a", False, [step("z", "paid", status="paid"), step("a", "failed", status="failed")]),
    **{
        f"dispute {end}": (
            *("dispute", "a", False),
            [step("z", "funds_withdrawn", status="needs_response"), step("a", "closed", status=end)],
        )
        for end in ("won", "lost")
    },
    "chain": ("customer", "x", False, CHAIN),
    "nested, with a key that was not there": (
        *("customer", "a", False),
        [
            step("z", "updated", meta={"k": 1}, items=[{"q": 1, "r": 0}]),
            step("a", "updated", {"meta": {"new": None}, "items": [{"q": 1}]}, meta={"k": 1, "new": 2}, items=[]),
        ],
    ),
    "only some leaves agree": (
        *("customer", "z", True),
        [step("z", "updated", m=1, n=1), step("a", "updated", {"m": 1, "n": 5}, m=2, n=2)],
    ),
    "a cycle, after a higher id": (
        *("customer", "b", True),
        [step("z", "updated", n=1, m=0), step("a", "updated", {"n": 1}, n=2), step("b", "updated", {"n": 2}, n=1)],
    ),
    "the same data twice": (
        *("customer", "b", False),
        [step("z", "updated", n=1), step("a", "updated", {"n": 1}, n=2), step("b", "updated", n=2)],
    ),
}


def outcome(stream, aggregate):
    row = stream.aggregate(aggregate)
    return stream.events.get(pk=row.event_id).external_id.rpartition("-")[2], row.tied


@pytest.mark.parametrize(("kind", "winner", "is_blind", "steps"), STRIPE_TIES.values(), ids=STRIPE_TIES)
def test_stripe(inbox, post, kind, winner, is_blind, steps):
    stream, orders = inbox(STRIPE), dict(enumerate(permutations(steps)))
    for place in range(len(steps)):
        for n, order in orders.items():
            post(stream, *stripe_request(kind, f"apart{n}", *order[place]))
        stream.work()
    for n, order in orders.items():
        for one in order:
            post(stream, *stripe_request(kind, f"together{n}", *one))
    stream.work()
    found = {outcome(stream, f"{kind}/{how}{n}") for n in orders for how in ("apart", "together")}
    assert found == {(winner, is_blind)}
    assert replays.diff(replays.replay(stream)) == {"same": 2 * len(orders)}


def on_github(name, key, action, **fields):
    return lambda n, id: github(name, {"action": action, key: {"id": n} | fields}, id=id)


def pull(action, **fields):
    return on_github("pull_request", "pull_request", action, updated_at=NOON, **fields)


def job(status, *steps):
    return on_github("workflow_job", "workflow_job", status, status=status, steps=[{"status": one} for one in steps])


def run(status, attempt):
    return on_github("workflow_run", "workflow_run", status, status=status, run_attempt=attempt, updated_at=NOON)


def on_shopify(topic):
    return lambda n, id: shopify(topic, {"id": n, "from": topic}, id=id)


def on_paddle(type):
    return lambda n, id: paddle(id, type, {"id": n, "from": type})


@pytest.mark.parametrize(
    ("lines", "kind", "steps"),
    [
        (GITHUB, "pull_request", [pull("opened", n=1), pull("edited", n=2), pull("closed", merged=True)]),
        (GITHUB, "pull_request", [pull("edited", n=1), pull("deleted", n=2)]),
        (GITHUB, "workflow_job", [job("waiting"), job("in_progress"), job("completed")]),
        (GITHUB, "workflow_job", [job("in_progress", "queued"), job("in_progress", "completed")]),
        (GITHUB, "workflow_run", [run("completed", 1), run("queued", 2), run("in_progress", 2)]),
        (SHOPIFY, "orders", [on_shopify("orders/create"), on_shopify("orders/paid")]),
        (PADDLE, "price", [on_paddle("price.created"), on_paddle("price.updated")]),
    ],
    ids=["merged", "deleted", "job", "job's steps", "run", "shopify", "paddle"],
)
def test_the_last_step_wins(inbox, post, lines, kind, steps):
    stream = inbox(lines)
    orders = dict(enumerate(permutations(enumerate(reversed(steps)))))
    for place in range(len(steps)):
        for n, order in orders.items():
            id, make = order[place]
            post(stream, *make(n, f"{n}-{id}"))
        stream.work()
    assert {outcome(stream, f"{kind}/{n}") for n in orders} == {("0", False)}


def test_closing_and_reopening_in_one_second_is_left_to_an_operator(inbox, send):
    stream = inbox(GITHUB)
    send(stream, *pull("reopened", state="open")(1, "a"))
    send(stream, *pull("closed", state="closed")(1, "b"))
    assert outcome(stream, "pull_request/1") == ("b", True)
    corrections.choose(stream.event("a").pk, "tester")
    stream.work()
    assert outcome(stream, "pull_request/1") == ("a", False)


def test_the_streams_tie_break_comes_before_the_presets_rules(inbox, send):
    stream = inbox(STRIPE, 'tie_break = "body.data.object.n"')
    for one in (step("a", "created", n=2), step("z", "updated", n=1)):
        send(stream, *stripe_request("customer", "c", *one))
    assert outcome(stream, "customer/c") == ("a", False)


def test_discarding_the_link_of_a_chain_decides_the_tie_again(inbox, send):
    stream = inbox(STRIPE)
    for one in CHAIN:
        send(stream, *stripe_request("customer", "c", *one))
    corrections.withdraw(stream.event("c-y").pk, "tester", "sent by mistake")
    stream.work()
    assert outcome(stream, "customer/c") == ("z", True)


def test_a_tie_too_large_to_compare_is_not_decided_in_silence(inbox):
    stream, thing = inbox(STRIPE), {"object": "customer", "id": "c"}
    stream.store(*(stripe_event(f"e-{n:03}", "customer.updated", thing | {"n": n}, {"n": n - 1}) for n in range(101)))
    stream.work()
    assert outcome(stream, "customer/c") == ("100", True)
