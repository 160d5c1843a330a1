"""Made-up events. Those of the presets are the kinds that format 1 read differently."""

PASSWORD = "correct horse battery staple"
# The streams whose every record an upgrade leaves as it is.
PLAIN_STREAMS = ("ledger", "overdue", "paused", "compacted", "totals", "plans", "meters", "invoices", "outage")
NOON = 1772366400


def event(aggregate, version, id=None, *, data=None, **fields):
    body = {"id": id or f"{aggregate}-{version}", "aggregate_id": aggregate, "version": version, "type": "changed"}
    return body | {"data": {"n": version} | (data or {})} | fields


def at(second):
    return f"2026-03-01T12:00:{second:02}Z"


def stripe(id, type, second, thing, livemode=True):
    body = {"id": id, "object": "event", "type": type, "created": NOON + second, "livemode": livemode}
    return body | {"data": {"object": thing}}


def account(id, second, name, livemode, which="acct_1"):
    thing = {"object": "account", "id": which, "name": name}
    return stripe(id, "account.updated", second, thing, livemode) | {"account": which}


def product(id, second, which, name):
    return stripe(id, "product.updated", second, {"object": "product", "id": which, "name": name}, livemode=False)


def summary(id, second, features, customer="cus_1"):
    thing = {"object": "entitlements.active_entitlement_summary", "customer": customer, "features": features}
    return stripe(id, "entitlements.active_entitlement_summary.updated", second, thing)


def shopify(id, topic, second, body):
    headers = {"X-Shopify-Webhook-Id": id, "X-Shopify-Topic": topic, "X-Shopify-Triggered-At": at(second)}
    return body, headers | {"X-Shopify-Shop-Domain": "example.myshopify.com"}


def github(id, name, body):
    return body, {"X-GitHub-Delivery": id, "X-GitHub-Event": name}


def paddle(id, type, moment, status):
    return {"event_id": id, "event_type": type, "occurred_at": moment, "data": {"id": "txn_1", "status": status}}


STRIPE = [
    stripe("evt_invoice", "invoice.paid", 0, {"object": "invoice", "id": "in_1", "status": "paid"}),
    account("evt_test", 5, "sandbox", livemode=False),
    account("evt_live", 1, "live", livemode=True),
    product("evt_product", 1, "prod_1", "first"),
    product("evt_tie_a", 1, "prod_tied", "chosen"),
    product("evt_tie_b", 1, "prod_tied", "passed over"),
    product("evt_erased", 1, "prod_erased", "a private name"),
    summary("evt_newer", 9, ["a", "b"]),
    summary("evt_older", 2, ["a"]),
]
STRIPE_PRUNED = [product("evt_removed", 1, "prod_1", "first"), product("evt_kept", 2, "prod_1", "second")]
SHOPIFY = [
    shopify("wh_approve", "returns/approve", 1, {"id": 7, "status": "open", "return_line_items": [{"id": 1}]}),
    shopify("wh_close", "returns/close", 2, {"id": 7, "status": "closed"}),
    shopify("wh_domain", "domains/create", 1, {"id": 3, "host": "example.org"}),
    shopify("wh_destroy", "domains/destroy", 2, {"id": 3, "host": "example.org"}),
]
_ISSUE = {"id": 1, "title": "Moved away", "updated_at": at(1)}
GITHUB = [
    github("gh_opened", "issues", {"action": "opened", "issue": _ISSUE}),
    github("gh_moved", "issues", {"action": "transferred", "issue": _ISSUE | {"updated_at": at(2)}}),
]
PADDLE = [
    paddle("evt_due", "transaction.past_due", "2026-03-01T12:00:05.000Z", "past_due"),
    paddle("evt_failed", "transaction.payment_failed", "2026-03-01T12:00:05.001Z", "billed"),
]
BY_PRESET = {"stripe": STRIPE, "stripe-pruned": STRIPE_PRUNED, "shopify": SHOPIFY, "github": GITHUB, "paddle": PADDLE}
# Stored while its stream was paused.
WAITING = paddle("evt_waiting", "transaction.payment_failed", "2026-03-01T12:00:05.002Z", "billed")
