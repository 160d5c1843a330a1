import base64
import gzip
import json
from datetime import timedelta

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from ingest.alerts import evaluation
from ingest.models import Alert, Refusal
from tests.console.pages import read
from tests.senders.requests import (
    GITHUB,
    PADDLE,
    SECRET,
    SHOPIFY,
    STRIPE,
    github,
    mac,
    paddle,
    shopify,
    stripe,
    stripe_event,
)
from tests.support.engine import LATEST, event

EVENT = stripe_event("e", "customer.updated", {"object": "customer", "id": "cus_1"})
BODY = json.dumps(event("a", 1)).encode()
STANDARD = f'{LATEST}\nverify = {{ scheme = "standard-webhooks", secret_env = "SENDER_SECRET" }}'


def hmac_with(keys=""):
    return f'{LATEST}\nverify = {{ scheme = "hmac", header = "X-Seal", secret_env = "SENDER_SECRET"{keys} }}'


def standard(family="webhook", age=0):
    text, at = '{"aggregate_id": "a", "version": 1}', timezone.now() - timedelta(seconds=age)
    signatures = f"v1a,AAAA {Webhook(SECRET).sign('msg_1', at, text)}"
    values = {"id": "msg_1", "timestamp": str(int(at.timestamp())), "signature": signatures}
    return text.encode(), {f"{family}-{name}": value for name, value in values.items()}


SIGNED = {
    "stripe": (STRIPE, lambda: stripe(EVENT)),
    "github": (GITHUB, lambda: github("ping", {})),
    "shopify": (SHOPIFY, lambda: shopify("products/update", {"id": 1})),
    "paddle": (PADDLE, lambda: paddle("e", "price.updated", {"id": "pri_1"})),
    "standard": (STANDARD, standard),
    "svix": (STANDARD, lambda: standard("svix")),
    "hmac": (hmac_with(), lambda: (BODY, {"X-Seal": mac(BODY).hex().upper()})),
    "hmac, gzip": (hmac_with(), lambda: ((packed := gzip.compress(BODY)), {"X-Seal": mac(packed).hex()})),
    "hmac, every key": (
        hmac_with(', algorithm = "sha512", encoding = "base64", prefix = "v1="'),
        lambda: (BODY, {"X-Seal": "v1=" + base64.b64encode(mac(BODY, "sha512")).decode()}),
    ),
}


@pytest.mark.parametrize(("lines", "make"), SIGNED.values(), ids=SIGNED)
def test_only_a_signed_body_is_taken_and_its_signature_is_not_stored(inbox, post, send, monkeypatch, lines, make):
    monkeypatch.setenv("NEXT_SECRET", "whsec_bmV4dCBzZWNyZXQ=")
    rotating = inbox(lines.replace('"SENDER_SECRET"', '["NEXT_SECRET", "SENDER_SECRET"]'))
    rotated = inbox(lines.replace("SENDER_SECRET", "NEXT_SECRET"))
    body, headers = make()
    name, signature = list(headers.items())[-1]
    assert "is wrong" in post(rotated, body, headers).json()["detail"]
    assert "is wrong" in post(rotating, body + b" ", headers).json()["detail"]
    assert "has no" in post(rotating, body, headers | {name: ""}).json()["detail"]
    for junk in ("é", "t=,v1=", f"t={'9' * 5000}", signature[:-4]):
        assert post(rotating, body, headers | {name: junk}).status_code == 401
    assert not rotating.events.exists()
    assert (send(rotating, body, headers), send(rotating, body, headers)) == ((1, 0, 0), (0, 1, 0))
    assert name.lower() not in rotating.events.get().payload.headers


def test_a_timestamp_must_be_within_the_tolerance(inbox, post):
    stream = inbox(STRIPE)
    assert post(stream, *stripe(EVENT, age=280)).status_code == 200
    assert post(stream, *stripe(EVENT, age=320)).json()["detail"].endswith("over 5m old.")
    assert post(stream, *stripe(EVENT, age=-320)).json()["detail"].endswith("over 5m ahead.")
    assert post(inbox(STANDARD), *standard(age=320)).json()["detail"].endswith("over 5m old.")
    assert post(inbox(STRIPE.replace(" }", ', tolerance = "1h" }')), *stripe(EVENT, age=320)).status_code == 200


def test_refusals_say_why_and_the_way_back_and_their_alert_closes(inbox, post, client, operator, wait, settings):
    def alerts():
        evaluation.watch()
        return list(Alert.objects.filter(closed_at=None).values_list("kind", "stream"))

    stream = inbox(STRIPE)
    for n in range(3):
        client.post(f"/in/made-up-{n}")
    assert alerts() == []
    for n in range(3):
        post(stream, b"{}", {})
        post(stream, *stripe(EVENT, secret=f"whsec_{n}"))
        post(stream, *stripe(EVENT, age=400 + n))
    assert list(Refusal.objects.values_list("count", flat=True)) == [3] * 4
    assert alerts() == [("refusals", stream.name)]
    [link] = set(read(operator, "/alerts").links(href="refused"))
    text = read(operator, link).text
    for words in ("no Stripe-Signature header", "is wrong", "over 5m old.Check this host's clock", "/v1/events"):
        assert words in text
    settings.INORDER_API_TOKEN = "a-token"
    listed = client.get(f"/api/refusals?stream={stream.name}", headers={"Authorization": "Bearer a-token"}).json()
    assert ["/v1/events" in item["way_back"] for item in listed["items"]] == [True] * 3
    wait(minutes=59)
    assert len(alerts()) == 1
    wait(minutes=2)
    assert alerts() == []
