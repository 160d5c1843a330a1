"""Stripe. `created` counts whole seconds, so an object's events often share a version."""

from collections.abc import Iterator
from typing import Any

from ingest.streams.config import masks
from ingest.streams.presets import Derived, Document, Origin, Preset, Ties, TimedSignature, at, joined

# The statuses that an object never goes back to, or never leaves. Any other counts as 0.
_STAGES = {
    "invoice": {"draft": -1, "uncollectible": 1, "paid": 2, "void": 2},
    "subscription": {"incomplete": -1, "canceled": 1, "incomplete_expired": 1},
    "payment_intent": {"succeeded": 1, "canceled": 1},
    "setup_intent": {"succeeded": 1, "canceled": 1},
    "charge": {"pending": -1},
    "checkout.session": {"open": -1},
    "payout": {"pending": -2, "in_transit": -1, "failed": 1, "canceled": 1},
    "refund": {"succeeded": 1, "failed": 2, "canceled": 2},
    "topup": {"pending": -1, "reversed": 1},
    "credit_note": {"void": 1},
    "quote": {"draft": -1, "accepted": 1, "canceled": 1},
    "subscription_schedule": {"not_started": -1, "completed": 1, "released": 1, "canceled": 1},
    "identity.verification_session": {"verified": 1, "canceled": 1},
    "issuing.authorization": {"pending": -1},
    "issuing.card": {"canceled": 1},
    "issuing.dispute": {"unsubmitted": -1, "won": 1, "lost": 1, "expired": 1},
    "treasury.inbound_transfer": {"processing": -1},
    "treasury.outbound_payment": {"processing": -1, "returned": 1},
    "treasury.outbound_transfer": {"processing": -1, "returned": 1},
    # A verdict can be appealed, so verdicts and appeals share the last stage.
    "dispute": {
        **dict.fromkeys(("warning_needs_response", "warning_under_review"), -2),
        **dict.fromkeys(("warning_closed", "needs_response", "under_review"), -1),
    },
}
# The objects that have no id, with the keys that tell them apart. An account has one of each of the others.
_WITHOUT_ID: dict[str, tuple[str, ...]] = {
    "cash_balance": ("customer",),
    "entitlements.active_entitlement_summary": ("customer",),
    "balance": (),
    "balance_settings": (),
    "tax.settings": (),
}
# The objects whose id may come again in the other mode or in another account. Stripe makes any other id unique.
_REPEATED = {
    *("account", "capability", "person", "climate.product", "reporting.report_type"),
    *("coupon", "plan", "price", "product", "sku"),
    *(name for name, keys in _WITHOUT_ID.items() if not keys),
}
# An organization's accounts can share these, and each has its own view of them.
_SHARED = {"customer", "payment_method", "tax_id", *(name for name, keys in _WITHOUT_ID.items() if keys)}
_ENDINGS = (".deleted", "account.application.deauthorized")
# An authorization is requested before it is created.
_FIRST = (".created", "issuing_authorization.request")


def _object(event: Document, *path: str) -> Any:
    return at(event, "body", "data", "object", *path)


def _type(event: Document) -> str:
    return str(event["body"].get("type"))


def _aggregate(event: Document) -> str | None:
    if _type(event) == "invoice.upcoming":
        # A preview of an invoice that does not exist yet.
        return None
    name = at(entity := _object(event), "object")
    keys = _WITHOUT_ID.get(str(name), ("id",))
    return joined(*_scope(event, str(name)), name, *[at(entity, key) for key in keys])


def _scope(event: Document, name: str) -> Iterator[Any]:
    body = event["body"]
    is_repeated = name in _REPEATED or _type(event).startswith("account.external_account.")
    if is_repeated and body.get("livemode") is False:
        yield "test"
    if body.get("account"):
        yield body["account"]
    elif (is_repeated or name in _SHARED) and isinstance(context := body.get("context"), str) and context:
        yield context.rpartition("/")[2]


def _rank(event: Document) -> tuple[bool, int, bool]:
    stages = _STAGES.get(str(at(entity := _object(event), "object")), {})
    # A checkout session may be complete before it is paid.
    is_settled = at(entity, "payment_status") != "unpaid"
    return not _type(event).endswith(_FIRST), stages.get(str(at(entity, "status")), 0), is_settled


def _follows(later: Document, earlier: Document) -> bool:
    previous = at(later, "body", "data", "previous_attributes")
    return bool(previous) and _describes(previous, _object(earlier))


def _describes(previous: Any, value: Any) -> bool:
    """`previous_attributes` names only what changed, and has null for a key that was not there."""
    if isinstance(previous, dict) and previous and isinstance(value, dict):
        return all(_describes(part, value.get(key)) for key, part in previous.items())
    if isinstance(previous, list) and isinstance(value, list):
        return len(previous) == len(value) and all(map(_describes, previous, value))
    return bool(previous == value)


def _key(name: str, *other_paths: str) -> Derived:
    """The id of such an object, in its own events and in those of the objects that point to it."""
    paths = [path.split(".") for path in (name, *other_paths)]

    def find(event: Document) -> list[Any]:
        entity = at(event["body"], "data", "object")
        found = [value for path in paths if (value := at(entity, *path))]
        if at(entity, "object") == name:
            found.append(entity.get("id"))
        elif entity is None and at(event, "body", "related_object", "type") == name:
            # A thin event.
            found.append(at(event, "body", "related_object", "id"))
        # An expanded object stands in place of its id.
        return found and [value.get("id") if isinstance(value, dict) else value for value in found]

    reads = [f"body.data.object.{path}" for path in (name, *other_paths, "object", "id")]
    reads += ["body.related_object.type", "body.related_object.id"]
    return Derived(f"body.data.object.{name}, or the id in a {name}'s own events", find, reads)


def _mirrors(path: masks.MaskPath) -> Iterator[masks.MaskPath]:
    for rest in masks.below([path], ("body", "data", "object")):
        yield ("body", "data", "previous_attributes", *rest)


PRESET = Preset(
    title="Stripe",
    signature=TimedSignature("Stripe-Signature"),
    defaults={
        "ordering": "latest",
        "version_type": "time",
        "why": "Stripe sends whole objects, in any order and with no counter, so the newest one is the state.",
    },
    fields={
        "id": "body.id",
        "aggregate_id": Derived(
            "[test/][account/]object/id of body.data.object",
            _aggregate,
            [
                *(f"body.{key}" for key in ("type", "livemode", "account", "context")),
                *(f"body.data.object.{key}" for key in ("object", "id", "customer")),
            ],
        ),
        "version": "body.created",
        "occurred_at": "body.created",
        "deleted": Derived(
            "a type like *.deleted or *.deauthorized", lambda event: _type(event).endswith(_ENDINGS), ["body.type"]
        ),
        "schema_version": "body.api_version",
        # A thin event has no object.
        "data": "body.data.object || body",
    },
    keys={
        "customer": _key("customer"),
        "subscription": _key("subscription", "parent.subscription_details.subscription"),
        "invoice": _key("invoice"),
        "payment_intent": _key("payment_intent", "payment.payment_intent"),
        "charge": _key("charge", "payment.charge"),
    },
    ties=Ties(
        ["any but *.created", "the later one-way status", "the one whose previous_attributes describe the other"],
        _rank,
        _follows,
    ),
    requires_version=lambda event: _object(event, "id") is not None,
    origin=Origin(account="body.account || body.context", context="body.context", livemode="body.livemode"),
    volatile=["pending_webhooks"],
    mirrors=_mirrors,
    setup=[
        "In the Stripe Dashboard, open Workbench, then Webhooks, and add a webhook endpoint with this stream's URL.",
        "Choose the event types, as snapshot events: thin events carry no state.",
        "The secret is the endpoint's signing secret, which starts with whsec_.",
    ],
    issues_secret=True,
    recovery=(
        "Stripe retries for three days in live mode. It lists events for 30 days: "
        "fetch this period's from /v1/events, and import the file."
    ),
    example={
        "body": {
            "type": "customer.updated",
            "created": 1735689600,
            "data": {"object": {"object": "customer", "id": "cus_example", "name": "Example"}},
        }
    },
)
