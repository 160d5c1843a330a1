"""The source, against a real RabbitMQ."""

import json
import time
from contextlib import closing, suppress
from threading import Event

import pika
import pytest
from django.db import OperationalError
from django.utils import timezone

from ingest.brokers.rabbitmq import reader
from ingest.brokers.rabbitmq.client import Encoded
from ingest.brokers.rabbitmq.properties import Properties, encode_value
from ingest.inbox import accept
from ingest.streams.config.sources import Unreachable
from tests.support import rabbitmq
from tests.support.engine import SEQUENCE, event
from tests.support.service import eventually

DEAD = 'ordering = "none"\ndead_on_arrival = true'
EACH_TYPE = pytest.mark.parametrize("type", ["classic", "quorum"])


def reading(queue):
    return f'rabbitmq = {{ url_env = "AMQP_URL", queue = "{queue}" }}'


def health(stream):
    return stream.policy.source.health(stream.name, timezone.now())


@pytest.fixture
def outage(monkeypatch):
    """While it is set, storing fails as if PostgreSQL were away. `outage.tries` counts the failures."""
    outage, store = Event(), accept.store
    outage.tries = 0

    def failing(*arguments):
        if outage.is_set():
            outage.tries += 1
            raise OperationalError("the server closed the connection")
        return store(*arguments)

    monkeypatch.setattr(accept, "store", failing)
    return outage


def test_a_queue_is_applied_in_order_and_emptied(rabbit, inbox, consume):
    stream = inbox(SEQUENCE, reading(queue := rabbit.queue()))
    for version in (3, 1, 2, 1):
        rabbit.publish(queue, json.dumps(event("a", version)))
    stop = consume(stream)
    eventually(lambda: (stream.events.count(), *stream.counts("duplicates")), (3, 1))
    eventually(lambda: (health(stream).status, health(stream).lag), ("reading", 0))
    stop()
    stream.work()
    assert (stream.seen("a"), rabbit.depth(queue)) == ([1, 2, 3], 0)


def test_a_rejected_message_goes_back_with_its_exact_headers(rabbit, inbox, consume):
    work, dead = rabbit.queue_with_dead_letters()
    deep = "bottom"
    for _ in range(40):
        deep = [deep]
    headers = [("Short", b"s\0\7"), ("deep", encode_value(deep)), ("token", encode_value("t0ps3cret"))]
    rabbit.publish(work, b"\xff", Encoded(Properties({"message_id": "m7"}, headers).encode()))
    stream = inbox(DEAD, reading(dead))
    back = f'stream = "{stream.name}"\nsend = "original"\nrabbitmq = {{ url_env = "AMQP_URL" }}'
    inbox.configure("destinations.back", back)
    consume(stream)
    rabbit.take_encoded(work, reject=True)
    eventually(lambda: stream.work() or stream.reasons(), ["dead_on_arrival"])
    assert "rejected" in stream.letter().error
    stream.redrive(stream.letter())
    stream.deliver()
    [(_, properties, body)] = rabbit.take_encoded(work)
    found = Properties.decode(properties)
    assert (body, found.values) == (b"\xff", {"message_id": "m7"})
    assert set(headers) < set(found.headers) and {"x-death", "inorder-redrive"} < dict(found.headers).keys()


def test_an_outage_longer_than_the_heartbeat_causes_no_redelivery(node, rabbit, inbox, consume, outage, monkeypatch):
    monkeypatch.setenv("AMQP_URL", f"{node.url}?heartbeat=1")
    stream = inbox(DEAD, reading(queue := rabbit.queue(x_queue_type="quorum", x_delivery_limit=0)))
    for _ in range(5):
        rabbit.publish(queue, b"equal")
    outage.set()
    consume(stream)
    eventually(lambda: outage.tries)
    time.sleep(3.5)
    outage.clear()
    eventually(stream.events.count, 5)


@pytest.mark.slow
def test_an_outage_past_the_consumer_timeout_loses_nothing(node, rabbit, inbox, consume, outage, caplog):
    stream = inbox(DEAD, reading(queue := rabbit.queue()))
    for n in range(3):
        rabbit.publish(queue, b"%d" % n)
    setting = "application:set_env([{{rabbit, [{{consumer_timeout, {}}}, {{channel_tick_interval, {}}}]}}])."
    node.control("eval", setting.format(300, 100))
    try:
        outage.set()
        consume(stream)
        eventually(lambda: "406" in caplog.text)
    finally:
        node.control("eval", setting.format(1_800_000, 60_000))
    outage.clear()
    # The channel may still have the short timeout, and a message with no id that comes again is stored again.
    bodies = stream.events.values_list("payload__body", flat=True)
    eventually(lambda: {bytes(body) for body in bodies.all()}, {b"0", b"1", b"2"})
    eventually(lambda: (health(stream).status, health(stream).lag), ("reading", 0))


def test_what_was_not_stored_stays_in_the_queue(rabbit, inbox, consume, outage):
    stream = inbox(DEAD, reading(queue := rabbit.queue()))
    rabbit.publish(queue, b"one")
    outage.set()
    stop = consume(stream)
    eventually(lambda: outage.tries)
    stop()
    eventually(lambda: rabbit.depth(queue), 1)
    [again] = stream.policy.source.peek(stream.policy, 5).first
    assert (again.body, again.headers[":redelivered"]) == (b"one", "true")


def test_a_missing_queue_is_reported_and_never_declared(rabbit, inbox, consume, caplog):
    stream = inbox(DEAD, reading("late"))
    consume(stream)
    for count in (1, 2):
        eventually(lambda: health(stream).status == "failing" and "no queue 'late'" in health(stream).advice)
        # This would be refused if the queue existed without the argument.
        rabbit.publish(rabbit.queue("late", x_max_length=9), b"one")
        eventually(lambda: (stream.events.count(), health(stream).status), (count, "reading"))
        rabbit.channel.queue_delete("late")
    assert rabbitmq.PASSWORD not in caplog.text + stream.policy.model_dump_json() + stream.policy.source.summary


@EACH_TYPE
def test_the_prefetch_grows_in_order_and_a_stop_takes_no_more(rabbit, inbox, type):
    stream = inbox(DEAD, reading(queue := rabbit.queue(x_queue_type=type)))
    bodies = [b"%d" % n for n in range(200)]
    for body in bodies:
        rabbit.publish(queue, body)
    taken = []
    with closing(stream.policy.source.connect(stream.policy, stopping := Event())) as source:
        while not stopping.is_set():
            taken += source.fetch()
            if len(taken) > 50:
                stopping.set()
            source.acknowledge()
    rest = rabbit.take(queue)
    assert [one.body for one in taken] + [body for _, _, body in rest] == bodies
    assert rest and not any(method.redelivered for method, _, _ in rest)


def test_large_messages_are_taken_a_few_at_a_time(rabbit, inbox, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_BYTES", 300_000)
    monkeypatch.setattr(reader, "MOST_HELD_BYTES", 1_000_000)
    stream = inbox(DEAD, reading(queue := rabbit.queue()))
    for size in [1] * 20 + [100_000] * 40:
        rabbit.publish(queue, bytes(size))
    sizes, connections = [], 0
    while len(sizes) < 60:
        connections += 1
        with closing(stream.policy.source.connect(stream.policy)) as source, suppress(Unreachable):
            while len(sizes) < 60:
                if batch := [len(one.body) for one in source.fetch()]:
                    assert sum(batch) <= 400_000
                    sizes += batch
                    source.acknowledge()
    assert sizes == [1] * 20 + [100_000] * 40 and 1 < connections < 5


def test_an_auto_delete_queue_outlives_a_look_and_a_growing_prefetch(rabbit, inbox, consume):
    rabbit.channel.queue_declare("fleeting", auto_delete=True)
    stream = inbox(DEAD, reading("fleeting"))
    for _ in range(30):
        rabbit.publish("fleeting", b"equal")
    stream.policy.source.peek(stream.policy, 3)
    consume(stream)
    eventually(stream.events.count, 30)


@EACH_TYPE
def test_peeking_leaves_the_messages_in_their_order(rabbit, inbox, type):
    stream = inbox(DEAD, reading(queue := rabbit.queue(x_queue_type=type)))
    bodies = [b"%d" % n for n in range(60)]
    for body in bodies:
        rabbit.publish(queue, body, pika.BasicProperties(message_id=body))
    eventually(lambda: rabbit.depth(queue), 60)
    found = stream.policy.source.peek(stream.policy, 50)
    assert (found.depth, [one.body for one in found.first]) == (60, bodies[:50])
    assert found.first[1].headers[":message-id"] == "1"
    eventually(lambda: rabbit.depth(queue), 60)
    assert (rabbit.bodies(queue), stream.events.count()) == (bodies, 0)


@pytest.mark.slow
def test_a_killed_broker_loses_nothing(node, inbox, consume, monkeypatch):
    monkeypatch.setenv("AMQP_URL", node.url)
    before = rabbitmq.Client(node.url)
    stream = inbox(DEAD, reading(queue := before.queue()))
    for n in range(20):
        before.publish(queue, b"body", pika.BasicProperties(message_id=str(n), delivery_mode=2))
    before.connection.close()
    consume(stream)
    eventually(stream.events.count)
    node.kill()
    try:
        eventually(lambda: health(stream).status, "failing")
    finally:
        node.start()
    eventually(lambda: (health(stream).status, health(stream).lag, stream.events.count()), ("reading", 0, 20))
