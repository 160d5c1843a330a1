"""Everyday traffic from a fixed set of customers, with the disorder of a real producer."""

import contextlib
import math
import random
import time
from collections import Counter, defaultdict

from consoleapp.demo.client import Body, Client, event

CUSTOMERS = [f"{a}{b}" for a in ("north", "blue", "iron", "maple", "swift", "clear") for b in ("wind", "field", "labs")]
LATE, TWICE = 0.12, 0.06
# About three hours' worth. A forgotten demo must not fill a disk.
MOST_EVENTS = 30_000


class Traffic:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.rng = random.Random(1)
        self.versions: Counter[str] = Counter()
        self.in_flight: defaultdict[int, list[tuple[str, Body]]] = defaultdict(list)  # by the second of arrival

    def send_history(self) -> None:
        """Give the screens something to show from the first look."""
        events = [self.next_event() for _ in range(240)]
        self.rng.shuffle(events)
        self.deliver(events)

    def run(self) -> None:
        second = 0
        while self.versions.total() < MOST_EVENTS or self.in_flight:
            if self.versions.total() < MOST_EVENTS:
                for _ in range(self.rng.randint(1, round(4 + 2 * math.sin(second / 90)))):
                    self.produce(second)
            self.deliver(self.in_flight.pop(second, []))
            time.sleep(1)
            second += 1
        self.client.say(f"The traffic has ended after {MOST_EVENTS:,} events. The console stays open.")

    def produce(self, second: int) -> None:
        item = self.next_event()
        self.in_flight[second + (self.rng.randint(2, 20) if self.rng.random() < LATE else 0)].append(item)
        if self.rng.random() < TWICE:
            self.in_flight[second + self.rng.randint(1, 30)].append(item)

    def deliver(self, items: list[tuple[str, Body]]) -> None:
        for stream in {stream for stream, _ in items}:
            with contextlib.suppress(TimeoutError):  # the supervisor reports why the service is away
                self.client.send(stream, *(body for name, body in items if name == stream))

    def next_event(self) -> tuple[str, Body]:
        rng = self.rng
        customer = rng.choice(CUSTOMERS)
        stream, prefix = rng.choices([("subscriptions", "sub"), ("ledger", "acct"), ("usage", "meter")], [2, 3, 5])[0]
        aggregate = f"{prefix}_{customer}"
        self.versions[aggregate] += 1
        data: Body
        if stream == "subscriptions":
            kind, plan = "subscription.updated", rng.choice(["starter", "team", "pro"])
            data = {"customer": customer.title(), "plan": plan, "seats": rng.randint(1, 80)}
        elif stream == "ledger":
            kind, sign = rng.choice([("charge.posted", 1), ("payment.received", -1)])
            data = {"amount": sign * rng.randint(500, 90_000) / 100, "currency": rng.choice(["USD", "EUR", "GBP"])}
        else:
            kind = "usage.recorded"
            data = {"metric": rng.choice(["api_calls", "emails", "exports"]), "quantity": rng.randint(1, 500)}
        return stream, event(aggregate, self.versions[aggregate], kind, **data)
