"""Shopify. The body is the resource, and all else is in the headers."""

from ingest.streams.presets import BodySignature, Derived, Document, Preset, Ties, joined
from ingest.values.errors import Invalid

_TOPIC = 'headers."x-shopify-topic"'
_TRIGGERED_AT = 'headers."x-shopify-triggered-at"'


def _topic(event: Document) -> str:
    return str(event["headers"].get("x-shopify-topic", ""))


def _aggregate(event: Document) -> str | None:
    return joined(_topic(event).partition("/")[0], event["body"].get("id"))


def _version(event: Document) -> str | None:
    triggered_at: str | None = event["headers"].get("x-shopify-triggered-at")
    if not triggered_at and _aggregate(event):
        raise Invalid("the request has no such header, so this change cannot be ordered")
    return triggered_at


PRESET = Preset(
    title="Shopify",
    signature=BodySignature("X-Shopify-Hmac-Sha256", encoding="base64"),
    defaults={
        "ordering": "latest",
        "version_type": "time",
        "why": "Shopify sends whole resources, in any order and with no counter, so the newest one is the state.",
    },
    fields={
        "id": 'headers."x-shopify-webhook-id"',
        "aggregate_id": Derived("X-Shopify-Topic up to its slash, then body.id", _aggregate, [_TOPIC, "body.id"]),
        "version": Derived("X-Shopify-Triggered-At", _version, [_TRIGGERED_AT]),
        "type": _TOPIC,
        "occurred_at": _TRIGGERED_AT,
        "deleted": Derived("a topic like */delete", lambda event: _topic(event).endswith("/delete"), [_TOPIC]),
        "schema_version": 'headers."x-shopify-api-version"',
        "data": "body",
    },
    ties=Ties(["any but */create"], lambda event: [not _topic(event).endswith("/create")]),
    headers=[
        f"x-shopify-{name}"
        for name in (
            "api-version",
            "event-id",
            "shop-domain",
            "sub-topic",
            "test",
            "topic",
            "triggered-at",
            "webhook-id",
        )
    ],
    setup=[
        "In the Shopify admin, open Settings, Notifications, Webhooks. Create one for each topic, "
        "with this stream's URL and the format JSON.",
        "The secret is the signing key shown on that page. For an app's subscriptions it is the app's client secret.",
    ],
    issues_secret=True,
    recovery=(
        "Shopify retries eight times in four hours, and may then remove the subscription: check that it still exists. "
        "It cannot resend after that, so fetch what changed in this period from the Admin API."
    ),
    example={
        "headers": {"x-shopify-topic": "products/update", "x-shopify-triggered-at": "2025-01-01T00:00:00Z"},
        "body": {"id": 1, "title": "Example"},
    },
)
