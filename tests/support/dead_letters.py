"""Messages as a queue's consumer hands them to the inbox."""

import json
from uuid import uuid4

from django.utils import timezone

from ingest.inbox import accept
from ingest.inbox.reader import read_message
from ingest.values.originals import Original

DEAD = "dead_on_arrival = true"
ORIGINAL = Original("rabbitmq", b"its properties")


def x_death(queue="orders", time=1_700_000_000):
    return {"x-death": json.dumps([{"queue": queue, "reason": "rejected", "count": 1, "time": time}])}


def from_queue(body, headers=None):
    return body, {":broker": "rabbitmq", ":queue": "dead", ":position": uuid4().hex} | (headers or {})


def take(stream, *messages, original=ORIGINAL):
    arrivals = [read_message(stream.policy, *one, original, timezone.now()) for one in messages]
    accept.store(stream.policy, arrivals)
    return arrivals
