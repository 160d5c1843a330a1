"""Each kind of event finds its entity, its place in that entity's history, and its ending."""

import json
from datetime import UTC, datetime
from itertools import permutations
from uuid import UUID

import pytest

from ingest.streams import presets, reading
from ingest.streams.config import masks
from tests.fuzz.making import policy
from tests.senders.requests import GITHUB, NOON, PADDLE, SHOPIFY, STRIPE, github, paddle, shopify, stripe, stripe_event

LATER = "2025-03-01T12:05:00Z"
SHOP = "one.myshopify.com"
REPOSITORY = {"repository": {"id": 7, "full_name": "acme/site"}}


def document(request):
    body, headers = request
    return {"body": json.loads(body), "headers": {name.lower(): value for name, value in headers.items()}}


def read(name, request, *lines):
    event = reading.read(
        policy(f'preset = "{name}"', *lines), request[0], document(request)["headers"], datetime.now(UTC)
    )
    assert not event.error
    return event


def placed(name, request):
    """The aggregate whose state the event reaches, and whether it ends it."""
    event = read(name, request)
    return event.version and event.aggregate_id, event.deleted


def from_shop(topic, body, at=NOON, shop=SHOP, **more):
    raw, headers = shopify(topic, body, at)
    return raw, headers | {"X-Shopify-Shop-Domain": shop} | more


def from_stripe(type, name, id=None, thing=(), **envelope):
    return stripe(stripe_event("e", type, {"object": name} | ({"id": id} if id else {}) | dict(thing), **envelope))


def delivery_at(second):
    """A version 1 UUID of that many seconds after NOON."""
    ticks = (1740830400 + second) * 10**7 + 0x01B21DD213814000
    return str(UUID(fields=(ticks & 0xFFFFFFFF, ticks >> 32 & 0xFFFF, ticks >> 48, 0, 0, 0), version=1))


def gid(name, number):
    return f"gid://shopify/{name}/{number}"


@pytest.fixture
def in_every_order(inbox, send):
    """The aggregate that the requests leave, once for each order of arrival."""

    def run(lines, id, *requests):
        for order in permutations(requests):
            stream = inbox(lines)
            for request in order:
                assert send(stream, *request) == (1, 0, 0)
            yield stream.state(id), stream.aggregate(id)

    return run


TEST, CONNECT, ORGANIZATION = {"livemode": False}, {"account": "acct_1", "context": "acct_1"}, {"context": "acct_2"}
SUMMARY = "entitlements.active_entitlement_summary"


@pytest.mark.parametrize(
    ("type", "name", "id", "envelope", "aggregate"),
    [
        ("invoice.paid", "invoice", "in_1", TEST, "invoice/in_1"),
        ("invoice.paid", "invoice", "in_1", TEST | CONNECT, "acct_1/invoice/in_1"),
        ("invoice.paid", "invoice", "in_1", ORGANIZATION, "invoice/in_1"),
        ("account.updated", "account", "acct_1", CONNECT | {"livemode": True}, "acct_1/account/acct_1"),
        ("account.updated", "account", "acct_1", CONNECT | TEST, "test/acct_1/account/acct_1"),
        ("account.external_account.updated", "card", "card_1", CONNECT | TEST, "test/acct_1/card/card_1"),
        ("coupon.updated", "coupon", "SPRING", TEST, "test/coupon/SPRING"),
        ("coupon.updated", "coupon", "SPRING", ORGANIZATION, "acct_2/coupon/SPRING"),
        ("coupon.updated", "coupon", "SPRING", {"context": "acct_2/acct_3"}, "acct_3/coupon/SPRING"),
        ("customer.updated", "customer", "cus_1", ORGANIZATION | TEST, "acct_2/customer/cus_1"),
        ("balance.available", "balance", None, {}, "balance"),
        ("tax.settings.updated", "tax.settings", None, CONNECT | TEST, "test/acct_1/tax.settings"),
        ("cash_balance.funds_available", "cash_balance", None, {}, "cash_balance/cus_1"),
        (f"{SUMMARY}.updated", SUMMARY, None, {}, f"{SUMMARY}/cus_1"),
        ("billing.alert.triggered", "billing.alert_triggered", None, {}, None),
    ],
)
def test_stripes_aggregates(type, name, id, envelope, aggregate):
    assert placed("stripe", from_stripe(type, name, id, {"customer": "cus_1"}, **envelope)) == (aggregate, False)


def test_a_deauthorized_application_ends():
    request = from_stripe("account.application.deauthorized", "application", "ca_1", **CONNECT)
    assert placed("stripe", request) == ("acct_1/application/ca_1", True)


def test_test_mode_leaves_the_live_account(in_every_order):
    requests = [
        stripe(stripe_event(id, "account.updated", {"object": "account", "id": "a", "from": id}, **envelope))
        for id, envelope in {"live": {"livemode": True}, "test": TEST | {"created": 1740830405}}.items()
    ]
    assert [state["from"] for state, _ in in_every_order(STRIPE, "account/a", *requests)] == ["live"] * 2


def test_the_newer_entitlements_stay(in_every_order):
    requests = [
        stripe(stripe_event(f"e{n}", f"{SUMMARY}.updated", {"object": SUMMARY, "customer": "c", "n": n}, created=n))
        for n in (1, 2)
    ]
    assert [state["n"] for state, _ in in_every_order(STRIPE, f"{SUMMARY}/c", *requests)] == [2, 2]


@pytest.mark.parametrize("failed_at", ["02.999500", "03.000500", "03.700000"])
def test_a_failed_payment_leaves_its_transaction_past_due(in_every_order, failed_at):
    requests = [
        paddle(type, f"transaction.{type}", {"id": "t", "status": status}, f"2025-03-01T12:00:{at}Z")
        for type, status, at in [("past_due", "past_due", "02.999500"), ("payment_failed", "billed", failed_at)]
    ]
    assert [state["status"] for state, _ in in_every_order(PADDLE, "transaction/t", *requests)] == ["past_due"] * 2


@pytest.mark.parametrize(("status", "failed_at"), [("billed", "03"), ("billed", "01"), ("ready", "00.001")])
def test_a_failed_payment_is_still_newer_than_what_led_to_it(in_every_order, status, failed_at):
    thing = {"id": "t", "status": status}
    before = paddle("z", f"transaction.{status}", thing | {"payments": 0})
    failed = paddle("a", "transaction.payment_failed", thing | {"payments": 1}, f"2025-03-01T12:00:{failed_at}Z")
    assert [state["payments"] for state, _ in in_every_order(PADDLE, "transaction/t", before, failed)] == [1, 1]


LEVEL = {"inventory_item_id": 1, "location_id": 2}
CYCLE = {"subscription_contract_id": 1, "cycle_index": 2}
MEMBER = {"segment_id": gid("Segment", 1), "customer_id": gid("Customer", 2)}
ORDER = {"id": gid("FulfillmentOrder", 1)}
CODE = {"admin_graphql_api_id": gid("DiscountCodeNode", 1)}
CHARGE = {"app_subscription": {"admin_graphql_api_id": gid("AppSubscription", 1)}}
FEED = {"productFeed": {"id": gid("ProductFeed", 1)}, "product": {"id": gid("Product", 2)}}


@pytest.mark.parametrize(
    ("topic", "body", "aggregate", "ends"),
    [
        ("domains/destroy", {"id": 1}, "domains/1", True),
        ("app/uninstalled", {"id": 1}, "app/1", True),
        ("locations/deactivate", {"id": 1}, "locations/1", False),
        ("inventory_levels/update", LEVEL, "inventory_levels/1/2", False),
        ("inventory_levels/disconnect", LEVEL, "inventory_levels/1/2", True),
        ("product_listings/remove", {"product_listing": {"product_id": 1}}, "product_listings/1", True),
        ("companies/update", {"admin_graphql_api_id": gid("Company", 1)}, "companies/1", False),
        ("metaobjects/update", {"id": gid("Metaobject", 1)}, f"metaobjects/{gid('Metaobject', 1)}", False),
        ("metafield_definitions/update", {"id": 1}, "metafield_definitions/1", False),
        ("metafield_definitions/delete", {"id": gid("MetafieldDefinition", 1)}, "metafield_definitions/1", True),
        ("discounts/update", CODE, f"discounts/{gid('DiscountCodeNode', 1)}", False),
        ("discounts/redeemcode_removed", CODE | {"redeem_code": {"id": 2}}, "discount_redeem_codes/2", True),
        ("app_subscriptions/update", CHARGE, "app_subscriptions/1", False),
        ("app_subscriptions/approaching_capped_amount", CHARGE, "app_subscription_balances/1", False),
        ("fulfillment_orders/cancelled", {"fulfillment_order": ORDER}, "fulfillment_orders/1", False),
        ("fulfillment_orders/moved", {"original_fulfillment_order": ORDER}, "fulfillment_orders/1", False),
        ("inventory_shipments/remove_items", {"id": "s"}, "inventory_shipments/s", False),
        ("inventory_shipments/update_tracking", {"shipment_id": "s"}, "inventory_shipments/s", False),
        ("subscription_billing_cycles/skip", CYCLE, "subscription_billing_cycles/1/2", False),
        ("subscription_billing_cycle_edits/delete", CYCLE, "subscription_billing_cycles/1/2", False),
        ("customer.joined_segment", MEMBER, "segment_members/1/2", False),
        ("customer.left_segment", MEMBER, "segment_members/1/2", True),
        (
            "product_feeds/incremental_sync",
            FEED | {"metadata": {"action": "DELETE"}},
            "product_feed_products/1/2",
            True,
        ),
        ("locales/update", {"locale": "fr"}, f"{SHOP}/locales/fr", False),
        ("customer_account_settings/update", {}, f"{SHOP}/customer_account_settings", False),
        ("returns/update", {"id": 1, "return_line_items": {"removals": []}}, None, False),
        ("customers/redact", {"customer": {"id": 1}}, None, False),
    ],
)
def test_shopifys_aggregates(topic, body, aggregate, ends):
    assert placed("shopify", from_shop(topic, body)) == (aggregate, ends)


def test_shops_and_test_notifications_keep_their_own_settings():
    senders = [{}, {"shop": "two.myshopify.com"}, {"X-Shopify-Test": "true"}]
    assert len({placed("shopify", from_shop("locales/update", {"locale": "fr"}, **one)) for one in senders}) == 3


def test_a_checkout_without_an_id_is_known_by_its_token_and_does_not_show_it():
    sent = [("create", "hush"), ("update", "hush"), ("update", "other")]
    ids = [
        read("shopify", from_shop(f"checkouts/{one}", {"token": token}), 'mask = "body.token"').aggregate_id
        for one, token in sent
    ]
    assert ids[0] == ids[1] != ids[2] and "hush" not in ids[0]


def test_a_thin_topic_keeps_the_rest_of_its_resource(in_every_order):
    approved = from_shop("returns/approve", {"id": 1, "status": "open", "return_line_items": [{"id": 2}]})
    closed = from_shop("returns/close", {"id": 1, "status": "closed"}, LATER)
    whole = {"id": 1, "status": "closed", "return_line_items": [{"id": 2}]}
    assert [state for state, _ in in_every_order(SHOPIFY, "returns/1", approved, closed)] == [whole] * 2


THING = {"id": 1, "updated_at": NOON}
PLAN = {"effective_date": NOON, "marketplace_purchase": {"account": {"id": 1}}}
PERSON = {"member": {"id": 1}, "team": {"id": 2}, "organization": {"id": 3}, "membership": {"user": {"id": 1}}}


@pytest.mark.parametrize(
    ("type", "body", "aggregate", "ends"),
    [
        ("issues.transferred", {"issue": THING}, "issue/1", True),
        ("discussion.transferred", {"discussion": THING}, "discussion/1", True),
        ("repository.transferred", {"repository": THING}, "repository/1", False),
        ("label.deleted", {"label": {"id": 1}}, "label/1", True),
        ("release.published", {"release": {"id": 1}}, "release/1", False),
        ("team.added_to_repository", {"team": {"id": 1}}, None, False),
        ("dependabot_alert.fixed", {"alert": {"number": 1, "updated_at": NOON}}, "dependabot_alert/7/1", False),
        ("code_scanning_alert.created", {"alert": {"number": 1, "created_at": NOON}}, "code_scanning_alert/7/1", False),
        ("status.", THING | {"sha": "abc", "context": "ci"}, "status/7/abc/ci", False),
        ("merge_group.destroyed", {"merge_group": {"head_sha": "abc"}}, "merge_group/7/abc", True),
        ("marketplace_purchase.changed", PLAN, "marketplace_purchase/1", False),
        ("marketplace_purchase.pending_change", PLAN | {"effective_date": "2999-01-01"}, None, False),
        ("member.removed", PERSON, "collaborator/7/1", True),
        ("membership.added", PERSON, "team_member/2/1", False),
        ("organization.member_removed", PERSON, "organization_member/3/1", True),
        ("organization.deleted", PERSON, "organization/3", True),
        ("star.deleted", {}, None, False),
    ],
)
def test_githubs_aggregates(type, body, aggregate, ends):
    name, action = type.split(".")
    assert placed("github", github(name, REPOSITORY | body | {"action": action}, id=delivery_at(0))) == (
        aggregate,
        ends,
    )


@pytest.mark.parametrize("dismissed_at", [NOON, LATER])
def test_a_late_approval_does_not_undo_a_dismissal(in_every_order, dismissed_at):
    requests = [
        github(
            "pull_request_review",
            {"review": {"id": 1, "state": state, "submitted_at": NOON}, "pull_request": {"updated_at": at}},
            id=id,
        )
        for id, state, at in [("z", "approved", NOON), ("a", "dismissed", dismissed_at)]
    ]
    assert [state["state"] for state, _ in in_every_order(GITHUB, "review/1", *requests)] == ["dismissed"] * 2


def test_a_job_is_queued_again_once_its_deployment_is_approved(in_every_order):
    requests = [
        github("workflow_job", {"workflow_job": {"id": 1, "status": status, "n": id}} | more, id=id)
        for id, status, more in [
            ("y", "queued", {}),
            ("z", "waiting", {"deployment": {"updated_at": NOON}}),
            ("a", "queued", {"deployment": {"updated_at": LATER}}),
        ]
    ]
    assert [state["n"] for state, _ in in_every_order(GITHUB, "workflow_job/1", *requests)] == ["a"] * 6


def test_a_check_run_completes_and_can_start_again(in_every_order):
    steps = [("queued", NOON, None), ("completed", NOON, NOON), ("in_progress", LATER, None)]
    requests = [
        github("check_run", {"check_run": {"id": 1, "status": status, "started_at": start, "completed_at": end}})
        for status, start, end in steps
    ]
    for sent, last in [(requests[:2], "completed"), (requests[1:], "in_progress")]:
        assert [state["status"] for state, _ in in_every_order(GITHUB, "check_run/1", *sent)] == [last] * 2


def label(id, name, was=None):
    changes = {"changes": {"name": {"from": was}}} if was else {}
    return github(
        "label", {"action": "edited" if was else "created", "label": {"id": 1, "name": name}} | changes, id=id
    )


@pytest.mark.parametrize(
    ("requests", "last"),
    [
        ([label("z", "a"), label("y", "b", "a"), label("x", "c", "b")], "c"),
        # The first id is the higher as text.
        ([label(delivery_at(0), "b", "a"), label(delivery_at(400), "a", "b")], "a"),
    ],
    ids=["by changes", "by delivery id"],
)
def test_edits_without_a_time_are_ordered(in_every_order, requests, last):
    assert {state["name"] for state, _ in in_every_order(GITHUB, "label/1", *requests)} == {last}


def test_an_alert_that_changed_in_its_first_second_is_not_new_again(in_every_order):
    alert = {"number": 1, "created_at": NOON}
    requests = [
        github("secret_scanning_alert", REPOSITORY | {"action": action, "alert": alert | more}, id=delivery_at(n))
        for n, (action, more) in enumerate([("created", {}), ("validated", {"updated_at": NOON})])
    ]
    assert {state["action"] for state, _ in in_every_order(GITHUB, "secret_scanning_alert/7/1", *requests)} == {
        "validated"
    }


def test_a_member_can_be_removed_and_added_again(in_every_order):
    added, removed, again = (
        github("membership", PERSON | {"action": action}, id=delivery_at(n))
        for n, action in enumerate(["added", "removed", "added"])
    )
    for requests, is_gone in [((added, removed), True), ((removed, again), False)]:
        assert {one.deleted for _, one in in_every_order(GITHUB, "team_member/2/1", *requests)} == {is_gone}
    assert read("github", added).occurred_at == datetime.fromisoformat(NOON)
    assert read("github", github("membership", PERSON | {"action": "added"})).version is None


@pytest.mark.parametrize(
    ("name", "version", "sent"),
    [
        ("shopify", "body.updated_at", from_shop("inventory_levels/disconnect", LEVEL)),
        ("github", "body.issue.updated_at", github("deploy_key", {"key": {"id": 1}})),
        ("stripe", "body.data.object.created", from_stripe("balance.available", "balance")),
    ],
)
def test_a_streams_own_version_is_not_required_of_the_odd_kinds(name, version, sent):
    assert read(name, sent, f'fields = {{ version = "{version}" }}').version is None


@pytest.mark.parametrize(
    ("name", "sent", "origin"),
    [
        ("shopify", from_shop("domains/create", {"id": 1}), {"shop": SHOP, "test": False}),
        ("stripe", from_stripe("a.b", "a", account="acct_1", **TEST), {"account": "acct_1", "livemode": False}),
        ("stripe", from_stripe("a.b", "a", **ORGANIZATION), {"account": "acct_2", "context": "acct_2"}),
        (
            "github",
            github("push", REPOSITORY | {"installation": {"id": 4}}),
            {"repository": "acme/site", "installation": 4},
        ),
    ],
)
def test_a_message_says_where_its_event_is_from(inbox, send, receiver, name, sent, origin):
    stream = inbox(f'preset = "{name}"', 'verify = { scheme = "none" }')
    inbox.configure("destinations.all", receiver.table(stream.name, 'send = "events"'))
    send(stream, *sent)
    stream.deliver()
    assert [request.message["origin"] for request in receiver.requests] == [origin]


def test_a_mask_hides_the_parts_of_an_origin_that_it_covers():
    paths, preset = [masks.parse("body.repository.full_name")], presets.find("github")
    assert [preset.hides_origin(name, paths) for name in ("repository", "installation")] == [True, False]
    assert presets.Preset(title="Own", origin=lambda event: {"tenant": 1}).hides_origin("tenant", paths)
