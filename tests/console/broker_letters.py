"""Dead letters as RabbitMQ's consumer stores them, without a broker."""

from django.utils import timezone

from ingest.brokers.rabbitmq import records
from ingest.inbox import accept
from ingest.inbox.reader import read_message

DEAD = "dead_on_arrival = true"
DIED_AT = 1_767_225_600
FRAME = b"\0\0\0\0\x2a"


def die(stream, body, id=None, headers=None, queue="orders", **marks):
    """Gives the stream's newest event."""
    death = {"queue": queue, "reason": "rejected", "count": 1, "exchange": "", "time": DIED_AT}
    table = ({"x-death": [death]} if queue else {}) | (headers or {})
    original = records.from_dump({"message_id": id, "headers": table})
    shown = records.headers(original, "dlx", "orders") | records.place("orders.dead")
    shown |= {f":{name}": value for name, value in marks.items()}
    accept.store(stream.policy, [read_message(stream.policy, body, shown, original, timezone.now())])
    return stream.events.last()
