"""The engine in the test's own process: a stream to send to, with its workers run by hand."""

import itertools
import json
from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from ingest.activation import activate
from ingest.aggregates import gap_actions
from ingest.aggregates import gaps as gap_reports
from ingest.apply import deadlines, rounds
from ingest.deadletters import letters
from ingest.destinations import sender
from ingest.destinations.transports.base import Transports
from ingest.inbox.accept import accept
from ingest.models import Delivery, Event, Projection
from ingest.retention import sweep
from ingest.store import counts
from ingest.streams import configuration
from ingest.values.lifecycle import State
from tests.support import projectors

LATEST = 'ordering = "latest"'
BY_TIME = 'ordering = "latest"\nversion_type = "time"'
MERGE = f'{LATEST}\nprojector = "merge"'
THIN = f'{LATEST}\npreset = "tests.support.projectors:THIN"'
HISTORY = 'projector = "tests.support.projectors:history"'
SEQUENCE = f'ordering = "sequence"\n{HISTORY}'
TOTAL = 'ordering = "none"\nprojector = "tests.support.projectors:total"'
ONE_TRY = "retry = { attempts = 1 }"
EPOCH = 'fields = { epoch = "body.epoch" }'
TOKEN = "a-token-for-the-tests"

_names = itertools.count()


def event(aggregate, version, id=None, *, data=None, **fields):
    body = {"id": id or f"{aggregate}-{version}", "aggregate_id": aggregate, "version": version}
    return body | {"data": {"n": version} | (data or {})} | fields


class Inbox:
    """Calling it adds a stream with these lines of TOML, or changes the one named."""

    def __init__(self, settings, folder):
        self.settings, self.folder, self.tables = settings, folder, {}

    def __call__(self, *lines, name=None):
        name = name or f"stream{next(_names)}"
        text = "\n".join(lines)
        verify = "" if "verify" in text else 'verify = { scheme = "bearer", secret_env = "TEST_TOKEN" }'
        self.configure(f"streams.{name}", f"{text}\n{verify}")
        return Stream(name)

    def configure(self, table, text):
        self.tables[table] = f"[{table}]\n{text}\n"
        # A new path, since a process reads each only once.
        self.settings.INORDER_STREAMS = path = self.folder / f"streams{next(_names)}.toml"
        path.write_text("\n".join(self.tables.values()))
        activate()


class Stream:
    def __init__(self, name):
        self.name = name

    @property
    def policy(self):
        return configuration().streams[self.name]

    def store(self, *events, headers=None):
        """One request. Gives (accepted, duplicates, invalid)."""
        bodies = [one if isinstance(one, bytes) else json.dumps(one).encode() for one in events]
        receipt = accept(self.policy, bodies, headers)
        return receipt.accepted, receipt.duplicates, receipt.invalid

    def work(self):
        """Queue what has come due, and apply until nothing is left."""
        policies = {self.name: self.policy}
        deadlines.queue_due(policies, timezone.now())
        assert rounds.drain(policies, seconds=60)

    def send(self, *events):
        """Each in its own request, decided before the next."""
        for one in events:
            self.store(one)
            self.work()

    def deliver(self):
        """Send whatever is due now, and what that makes due, and wait for the answers."""
        with Transports() as transports:
            for destination in self.policy.destinations:
                results, exchange = [], partial(sender.exchange, configuration(), destination.name)
                # An exchange that claims nothing may still have queued a resend.
                while claimed := exchange(results) or exchange([]):
                    results = [answer.result() for answer in [transports.send(destination, one) for one in claimed]]

    @property
    def deliveries(self):
        return Delivery.objects.filter(stream=self.name).order_by("pk")

    def redrive(self, letter):
        letters.redrive(letter.pk, "tester")
        self.work()

    def discard(self, letter):
        letters.discard(letter.pk, "tester", "not wanted")
        self.work()

    def skip(self, aggregate):
        gap_actions.skip(self.gap(aggregate).gap.pk, "tester", "lost upstream")
        self.work()

    @property
    def events(self):
        return Event.objects.filter(stream=self.name).order_by("pk")

    def event(self, id):
        return self.events.get(external_id=id)

    def outcomes(self, id):
        return list(self.event(id).attempts.order_by("pk").values_list("outcome", flat=True))

    def letter(self, **where):
        return self.events.get(state="dead", **where)

    def reasons(self):
        return sorted(self.events.filter(state="dead").values_list("reason", flat=True))

    def counts(self, *names):
        assert {*names} <= {*State, "duplicates"}, f"there is no such count among {names}"
        totals = counts.totals(self.name)[self.name]
        return tuple(totals[name] for name in names)

    def aggregate(self, id):
        return Projection.objects.live(self.name).filter(aggregate_id=id, void=False).first()

    def state(self, id):
        return row.state if (row := self.aggregate(id)) else None

    def seen(self, id):
        return (self.state(id) or {}).get("seen", [])

    def gap(self, aggregate):
        unclosed = gap_reports.unclosed().filter(stream=self.name, aggregate_id=aggregate)
        return next(iter(gap_reports.describe(unclosed)), None)


@pytest.fixture
def inbox(db, settings, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_TOKEN", TOKEN)
    projectors.FIXED.clear()
    return Inbox(settings, tmp_path)


@pytest.fixture
def wait(time_machine):
    """Moves the clock on: `wait(minutes=5)`. Until then it stands still."""
    time_machine.move_to(timezone.now(), tick=False)
    return lambda **span: time_machine.shift(timedelta(**span))


@pytest.fixture
def prune(wait):
    """Lets some days pass, and sweeps twice."""

    def prune(days=2):
        for _ in range(2):
            wait(days=days / 2)
            while sweep.step():
                pass

    return prune
