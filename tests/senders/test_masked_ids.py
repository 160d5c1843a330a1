"""A mask over a place that a preset did not read in 0.1.0 stops nothing, and its value shows in no field."""

import json

import pytest

from ingest.models import Stream
from ingest.policies import stored_policies
from ingest.streams import ConfigError
from tests.senders.requests import GITHUB, NOON, OPEN, stripe_event

TIMED = "c0ffee00-f6a1-11ef-8000-000000000001"
ISSUE = {"action": "opened", "issue": {"id": 7, "updated_at": NOON}}
MEMBER = {"action": "removed", "repository": {"id": 1}, "member": {"id": 4711}}
BALANCE = stripe_event("e1", "cash_balance.funds_available", {"object": "cash_balance", "customer": "cus_private"})
INVOICE = stripe_event("e2", "invoice.paid", {"object": "invoice", "id": "in_1", "customer": "cus_private"})
COUPON = stripe_event("e3", "coupon.created", {"object": "coupon", "id": "TEN"}, livemode=False)


def github(name):
    return {"x-github-event": name, "x-github-delivery": TIMED}


def shopify(topic):
    return {"x-shopify-topic": topic, "x-shopify-webhook-id": "w1", "x-shopify-triggered-at": NOON}


def stored(inbox, preset, mask, body, headers):
    stream = inbox(f'preset = "{preset}"', OPEN, f"mask = {json.dumps(mask)}")
    stream.store(body, headers=headers)
    stream.work()
    return stream.events.get()


@pytest.mark.parametrize(
    ("preset", "mask", "body", "headers", "aggregate_id"),
    [
        ("stripe", [], BALANCE, {}, "cash_balance/cus_private"),
        ("stripe", ["body.data.object.customer"], BALANCE, {}, ""),
        ("stripe", ["body.data.object.customer"], INVOICE, {}, "invoice/in_1"),
        ("stripe", ["body.data.object.customer"], COUPON, {}, "test/coupon/TEN"),
        ("stripe", ["body.livemode"], COUPON, {}, "coupon/TEN"),
        ("github", [], MEMBER, github("member"), "collaborator/1/4711"),
        ("github", ["body.member"], MEMBER, github("member"), ""),
        ("github", ["body.member", "body.organization"], ISSUE, github("issues"), "issue/7"),
        ("shopify", ["body.customer_id"], {"customer_id": 5}, shopify("customers_email_marketing_consent/update"), ""),
        ("shopify", ["body.customer_id"], {"id": 3, "customer_id": 5}, shopify("orders/paid"), "orders/3"),
    ],
)
def test_only_an_event_that_would_show_the_value_is_read_as_before(inbox, preset, mask, body, headers, aggregate_id):
    event = stored(inbox, preset, mask, body, headers)
    assert (event.state, event.aggregate_id) == ("applied", aggregate_id)
    assert (event.version is not None) == bool(aggregate_id)


def test_a_masked_time_is_no_version(inbox):
    body = {"action": "created", "repository": {"id": 1}, "alert": {"number": 2, "created_at": NOON}}
    event = stored(inbox, "github", ["body.alert.created_at"], body, github("dependabot_alert"))
    assert (event.state, event.version, event.occurred_at) == ("applied", None, None)


def test_a_masked_status_does_not_move_a_version(inbox):
    data = {"id": "txn_1", "status": "billed"}
    body = {"event_id": "e", "event_type": "transaction.payment_failed", "occurred_at": NOON, "data": data}
    masked, plain = (stored(inbox, "paddle", mask, body, {}) for mask in (["body.data.status"], []))
    assert masked.aggregate_id == plain.aggregate_id == "transaction/txn_1"
    assert masked.version > plain.version


@pytest.mark.parametrize("mask", ["body.issue", "body.issue.updated_at", "body.action"])
def test_a_place_that_was_always_read_is_still_refused(inbox, mask):
    with pytest.raises(ConfigError, match="which every role sees"):
        inbox(GITHUB, f'mask = ["body.member", "{mask}"]')


@pytest.mark.parametrize(("mask", "changed"), [("body.data.object.customer", ["mask"]), ("body.data.object.email", [])])
def test_adding_a_mask_that_changes_ids_is_a_change_of_ordering(inbox, mask, changed):
    stream = inbox('preset = "stripe"', OPEN)
    stream.send(BALANCE)
    inbox('preset = "stripe"', OPEN, f'mask = "{mask}"', name=stream.name)
    row = Stream.objects.get(name=stream.name)
    assert (row.unsettled, stored_policies.changed_keys(row)) == (bool(changed), changed)
