"""Stands in for a RabbitMQ dead-letter queue: made-up messages, stored as its consumer would store them."""

import json
import secrets
import time
from typing import Any

from django.utils import timezone

from ingest.inbox import accept
from ingest.inbox.reader import read_message
from ingest.streams import broker, configuration
from ingest.streams.config.sources import Incoming
from ingest.values.originals import REDRIVE_HEADER

STREAM = "orders-dlq"
TIMED_OUT, WITHOUT_COUPON, EXPIRED = 46, 24, 5

_CUSTOMERS = ("acme", "globex", "hooli", "initech", "stark", "tyrell", "wayne", "wonka")
_TIMEOUT = ("java.net.SocketTimeoutException", "tax.internal:443 did not answer", "TaxClient.quote(TaxClient.java:58)")
_NO_COUPON = ("java.lang.NullPointerException", "the order has no coupon", "Discounts.apply(Discounts.java:31)")
_TRACE = """\
org.springframework.amqp.rabbit.support.ListenerExecutionFailedException: Listener method threw exception
\tat org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer.doReceiveAndExecute(Unknown Source)
Caused by: {}: {}
\tat com.example.shop.{}
\tat com.example.shop.OrderListener.onOrder(OrderListener.java:42)
"""
_INVOICE = b'<?xml version="1.0"?>\n<invoice number="2041"><total currency="EUR">1.249,00</total></invoice>\n'
_LABEL = b"\x08\xf9\x0f\x12\x06parcel\x1d\x00\x00\x20\x40\x20\x01"


def fill() -> int:
    """Gives the number of messages."""
    orders = iter(range(7001, 8000))
    messages = [
        *(_republished(_order(next(orders), "WELCOME"), _TIMEOUT) for _ in range(TIMED_OUT)),
        *(_republished(_order(next(orders), None), _NO_COUPON) for _ in range(WITHOUT_COUPON)),
        *(
            _dead_lettered(_order(next(orders), "WELCOME"), "application/json", "emails", "expired")
            for _ in range(EXPIRED)
        ),
        _dead_lettered(_INVOICE, "application/xml", "invoices", "rejected"),
        _dead_lettered(_LABEL, "application/x-protobuf", "shipping", "rejected"),
    ]
    _store(messages)
    return len(messages)


def still_fails(body: bytes) -> bool:
    return b'"coupon": null' in body


def fail_again(body: bytes, redrive: str) -> None:
    """A consumer keeps the headers of a message that it gives up on, and so the one that the redrive added."""
    message = _republished(body, _NO_COUPON)
    message.headers[REDRIVE_HEADER] = redrive
    _store([message])


def _order(number: int, coupon: str | None) -> bytes:
    order = {"order": number, "customer": _CUSTOMERS[number % len(_CUSTOMERS)], "total": number % 97 + 19}
    return json.dumps(order | {"coupon": coupon}).encode()


def _republished(body: bytes, exception: tuple[str, str, str]) -> Incoming:
    """As Spring's `RepublishMessageRecoverer` leaves it."""
    headers = {
        "content-type": "application/json",
        "x-exception-message": exception[1],
        "x-exception-stacktrace": _TRACE.format(*exception),
        "x-original-exchange": "",
        "x-original-routingkey": "orders",
    }
    return Incoming(body, headers)


def _dead_lettered(body: bytes, content_type: str, queue: str, reason: str) -> Incoming:
    """As RabbitMQ itself leaves it."""
    death: dict[str, Any] = {"count": 1, "reason": reason, "queue": queue, "time": int(time.time()) - 600}
    return Incoming(body, {"content-type": content_type, "x-death": json.dumps([death | {"exchange": "shop"}])})


def _store(messages: list[Incoming]) -> None:
    policy, now = configuration().streams[STREAM], timezone.now()
    source = {broker.BROKER: "rabbitmq", broker.QUEUE: "shop.dead"}
    arrivals = [
        read_message(policy, body, headers | source | {broker.POSITION: secrets.token_hex(16)}, None, now)
        for body, headers, _ in messages
    ]
    accept.store(policy, arrivals)
