"""What producers, operators and the world may do to one stream, on real PostgreSQL and HTTP."""

import json
from collections import Counter
from contextlib import contextmanager, suppress
from copy import deepcopy
from itertools import count, groupby
from operator import itemgetter

import pytest
from django.db import transaction
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from ingest.aggregates import baselines, corrections, gap_actions, gaps
from ingest.apply import batches
from ingest.apply.loading import holds
from ingest.completeness.fetching.actions import fetch_now, fetchable
from ingest.completeness.heads import comparison
from ingest.db import sql
from ingest.deadletters import edits, letters
from ingest.destinations import actions
from ingest.erasure import erasures
from ingest.keys import backfill
from ingest.models import OperatorDecision, Task
from ingest.retention import sweep
from ingest.store import causes, rollbacks
from ingest.values.errors import Conflict
from ingest.worker import calls
from tests.machine.checks import KEYS, Checks
from tests.machine.model import Aggregate, Sent
from tests.support import projectors, replays
from tests.support.engine import LATEST, ONE_TRY, event

NAMES = "ab"
# No producer has a version above this, so a higher head is wrong.
HIGHEST = 5
# What a producer does beside sending each version once.
FLAWS = ["", "", "", "", "", "repeat", "rival", "same id", "rejected", "fails"]
EACH = 'each = "body.groups[].events[]"\nfields.aggregate_id = "envelope.groups[0].of"'

names = st.sampled_from("aaab")
picks = st.integers(0, 7)
arrivals = st.tuples(names, st.integers(1, HIGHEST), st.sampled_from(FLAWS), st.sampled_from([0, 0, 0, 1]))


def produce(rules, name, version, flaw, life):
    """The same arguments give the same event, and a producer that counts again repeats its odd amounts."""
    # Between two events of one id and version only a digest could decide a tie.
    flaw = "rival" if flaw == "same id" and rules.has_ties else flaw
    n = (
        version
        + {"rival": 100, "same id": 200, "rejected": 300, "fails": 400}.get(flaw, 0)
        + life * (version % 2 == 0) * 50
    )
    data = {"n": n, f"k{n % 3}": None if n % 4 == 0 else n}
    if rules.projector == "history":
        data |= {"rejected": {"reject": True}, "fails": {"needs": "a fix"}}.get(flaw, {})
    id = f"{name}-{life}-{version}-{flaw.replace('same id', '')}"
    return Sent(id, version, data, life, deleted=n % 7 == 3, is_thin=n % 3 > 0)


class Machine(Checks):
    def __init__(self, lines, rules, inbox, receiver, api, wait, monkeypatch):
        super().__init__()
        self.lines, self.rules, self.inbox, self.receiver = lines, rules, inbox, receiver
        self.api, self.wait, self.monkeypatch = api, wait, monkeypatch
        self.fetch_line = ""
        self.start, self.backup, self.was_restored, self.turns = transaction.savepoint(), None, False, count(1)
        # Rules that are always possible are rationed, or they would crowd out the others.
        self.used = Counter()
        projectors.FIXED.clear()
        receiver.requests.clear()
        receiver.answer = lambda message: 200

    def teardown(self):
        transaction.savepoint_rollback(self.start)

    @initialize(
        producer=st.sampled_from(["steady", "names epochs", "resets"]),
        most_parked=st.sampled_from([1, 1000]),
        first=st.lists(arrivals, min_size=3, max_size=6),
        key=st.sampled_from(list(KEYS)),
        is_wrapped=st.booleans(),
    )
    def configure(self, producer, most_parked, first, key, is_wrapped):
        self.is_wrapped = is_wrapped
        self.producer = producer if self.rules.has_counters else "steady"
        self.monkeypatch.setattr(holds, "MOST_PARKED", most_parked)
        self.monkeypatch.setattr(backfill, "STEP", 3)
        self.inbox.tables.clear()
        self.neighbour = self.inbox(LATEST)
        self.write_the_file(key)
        for send in ("events", "state"):
            table = self.receiver.table(self.stream.name, f'send = "{send}"', "retry.attempts = 1", path=f"/{send}")
            self.inbox.configure(f"destinations.{send}", table)
        self.model = {name: Aggregate(self.rules, self.producer == "names epochs") for name in NAMES}
        self.revisions = Counter()
        self.send([first], one_by_one=False)

    def write_the_file(self, key, name=None):
        self.key, keys = key, f'keys = {{ k = "{key}" }}' if key else ""
        epoch = 'fields.epoch = "body.epoch"' * (self.producer == "names epochs")
        lines = [self.lines, ONE_TRY, 'keep_for = "1d"', epoch, keys, self.fetch_line, EACH * self.is_wrapped]
        self.stream = self.inbox(*lines, name=name)

    # Producers

    @rule(
        requests=st.lists(st.lists(arrivals, min_size=1, max_size=3), min_size=1, max_size=2), one_by_one=st.booleans()
    )
    def send(self, requests, one_by_one):
        for request in requests:
            lives = self.producer != "steady"
            self.store([(name, produce(self.rules, name, v, flaw, life * lives)) for name, v, flaw, life in request])
        if one_by_one:
            Task.objects.update(batch_limit=1)
            batches.run_next(self.stream.policy)
        elif not self.stream.policy.runs_users_code:
            self.share_a_batch()

    def share_a_batch(self):
        """With a stream whose aggregates have the same names, and versions that would show in the other's states."""
        version = HIGHEST + next(self.turns)
        self.neighbour.store(*(event(name, version) for name in NAMES))
        batches.run_together([self.neighbour.policy, self.stream.policy])
        assert [self.neighbour.state(name) for name in NAMES] == [{"n": version}] * len(NAMES)

    def store(self, events):
        fresh = sum(self.model[name].receive(sent) for name, sent in events)
        accepted, duplicates, invalid = self.stream.store(*self.request(events))
        assert (accepted + duplicates, invalid) == (len(events), 0)
        assert accepted == fresh or any(self.model[name].is_erased for name, _ in events)

    def request(self, events):
        if not self.is_wrapped:
            return [self.body(*one) for one in events]
        runs = groupby(events, key=itemgetter(0))
        return [{"groups": [{"of": name, "events": [self.body(*one) for one in run]} for name, run in runs]}]

    def body(self, name, sent):
        fields = {"deleted": sent.deleted, "epoch": sent.life, "type": "thin" if sent.is_thin else "whole"}
        occurred_at = f"2020-0{1 + 5 * sent.life}-01T00:00:0{sent.version}Z"
        body = event(name, sent.version, sent.id, data=sent.data, occurred_at=occurred_at, **fields)
        # Only its envelope then says whose it is.
        return body | {"aggregate_id": None} if self.is_wrapped else body

    @precondition(lambda self: self.rules.has_counters and self.used["heads"] < 3)
    @rule(name=names, version=st.sampled_from([HIGHEST, 1, 3, 4, HIGHEST + 2, 10**12]), life=st.integers(0, 1))
    def name_a_head(self, name, version, life):
        """Right or wrong, it decides nothing. Nor may its timeout, since no head justifies an outcome in the model."""
        self.used["heads"] += 1
        before = self.decided()
        epoch = life if self.producer == "names epochs" else None
        counts = comparison.compare(self.stream.policy, [comparison.Head(name, version, epoch)])
        self.model[name].head = version
        assert counts.same + counts.behind + counts.ahead == 1
        behind = gaps.of_aggregate(self.stream.name, name).filter(of_head=True)
        assert counts.behind == len(behind)
        for gap in behind:
            with pytest.raises(Conflict):
                gap_actions.skip(gap.pk, "tester", "why")
        self.stream.work()
        assert self.decided() == before

    def decided(self):
        return list(self.stream.events.values_list("pk", "state", "reason")), OperatorDecision.objects.count()

    @precondition(lambda self: self.rules.has_counters and self.used["fetch"] < 4 and fetchable().exists())
    @rule(most=st.sampled_from([HIGHEST, HIGHEST, 1, 0, None]), flaw=st.sampled_from(FLAWS))
    def fetch(self, most, flaw):
        """The producer gives at most so many events, or with None fails. Until now, gaps have timed out unaided."""
        self.used["fetch"] += 1
        if not self.fetch_line:
            url = self.api.url + "/?id={aggregate_id}&epoch={epoch}&first={first}&last={last}"
            self.fetch_line = f'fetch = {{ url = "{url}", rate = 1000 }}'
            self.write_the_file(self.key, self.stream.name)
        served = []

        def answer(asked):
            name, life = asked.query["id"], min(int(asked.query["epoch"]), 1)
            versions = range(int(asked.query["first"]), min(int(asked.query["last"]), HIGHEST) + 1)
            events = [(name, produce(self.rules, name, version, flaw, life)) for version in versions[: most or 0]]
            served.extend(events)
            return 503 if most is None else 200, self.request(events) if events else []

        self.api.answer, self.api.asked = answer, []
        self.wait(seconds=1)
        fetch_now(self.stream.name, None, "tester")
        stored = set(self.stream.events.values_list("pk", flat=True))
        calls.drain()
        assert self.api.asked and not any(self.model[one.query["id"]].is_erased for one in self.api.asked)
        fresh = sum(self.model[name].receive(sent) for name, sent in served)
        assert list(self.stream.events.exclude(pk__in=stored).values_list("came", flat=True)) == ["fetched"] * fresh

    @precondition(lambda self: not projectors.FIXED and self.among("dead", reasons=["retries_exhausted"]))
    @rule()
    def fix_the_projector(self):
        projectors.FIXED.add("a fix")

    # Operators

    def among(self, *states, reasons=None):
        return [
            (aggregate, sent, row)
            for aggregate, sent, row in self.rows
            if sent.state in states and (reasons is None or sent.reason in reasons)
        ]

    @contextmanager
    def acting(self, action, sent):
        """The rest of the block counts only if the action was not refused."""
        with suppress(Conflict):
            yield
            sent.actions.add(action)

    @precondition(lambda self: self.among("dead"))
    @rule(pick=picks, action=st.sampled_from(["redrive", "discard"]))
    def settle_a_letter(self, pick, action):
        aggregate, sent, row = picked(self.among("dead"), pick)
        getattr(letters, action)(row.pk, "tester", "why")
        sent.actions.add(action)
        if action == "discard" and sent.reason in ("validation_failed", "retries_exhausted", "gap_timeout"):
            aggregate.given_up.add(aggregate.position(sent))

    @precondition(lambda self: self.among("dead", reasons=["validation_failed"]))
    @rule(pick=picks)
    def edit(self, pick):
        aggregate, sent, row = picked(self.among("dead", reasons=["validation_failed"]), pick)
        copy = Sent(sent.id, sent.version, {"n": sent.data["n"] + 1000}, sent.life, actions={"copy"})
        edits.edit(row.pk, json.dumps(self.body(row.aggregate_id, copy)).encode(), "tester", "why")
        sent.actions.add("edit")
        aggregate.events.append(copy)

    @precondition(lambda self: self.among("discarded") and self.used["restore"] < 2)
    @rule(pick=picks)
    def restore_a_letter(self, pick):
        self.used["restore"] += 1
        _, sent, row = picked(self.among("discarded"), pick)
        with self.acting("restore", sent):
            letters.restore(row.pk, "tester")

    @precondition(lambda self: self.among("dead", reasons=["version_reset"]))
    @rule(pick=picks)
    def accept_a_reset(self, pick):
        aggregate, sent, row = picked(self.among("dead", reasons=["version_reset"]), pick)
        with self.acting("accept", sent):
            letters.accept_reset(row.pk, "tester")
            aggregate.has_epochs = aggregate.was_reset = True

    @precondition(lambda self: self.among("applied") and self.used["withdraw"] < 3)
    @rule(pick=picks)
    def withdraw(self, pick):
        self.used["withdraw"] += 1
        aggregate, sent, row = picked(self.among("applied"), pick)
        with self.acting("withdraw", sent):
            corrections.withdraw(row.pk, "tester", "why")
            aggregate.given_up.add(aggregate.position(sent))

    @precondition(
        lambda self: self.rules.has_ties and self.among("stale", reasons=["lost_tie"]) and self.used["choose"] < 4
    )
    @rule(pick=picks)
    def choose(self, pick):
        self.used["choose"] += 1
        _, sent, row = picked(self.among("stale", reasons=["lost_tie"]) + self.among("applied"), pick)
        if sent.data.keys().isdisjoint(["reject", "needs"]):
            with self.acting("choose", sent):
                corrections.choose(row.pk, "tester")
                sent.chosen_at = next(self.turns)

    @precondition(
        lambda self: self.rules.ordering == "sequence" and self.among("parked", "dead") and self.used["skip"] < 5
    )
    @rule(name=names)
    def skip(self, name):
        self.used["skip"] += 1
        if (gap := gaps.of_aggregate(self.stream.name, name).first()) and gap.first and not gap.of_head:
            gap_actions.skip(gap.pk, "tester", "why")
            self.model[name].given_up |= {(gap.epoch, version) for version in range(gap.first, gap.last + 1)}

    @precondition(lambda self: self.rules.has_counters and self.producer != "resets")
    @precondition(lambda self: self.used["baseline"] < 2)
    @rule(name=names, version=st.integers(1, 4), start=st.integers(-2, -1))
    def set_a_baseline(self, name, version, start):
        self.used["baseline"] += 1
        item = {"aggregate_id": name, "version": version, "state": {"seen": [start]}}
        with suppress(Conflict):
            baselines.set_baselines(self.stream.name, [item], "tester")
            self.model[name].baseline = version, item["state"]
            self.model[name].highest_baseline = max(version, self.model[name].highest_baseline)

    @precondition(lambda self: len(self.model["b"].events) > 1 and not self.model["b"].is_erased)
    @rule()
    def erase(self):
        erasures.erase(self.stream.name, "b", "tester", "why")
        self.model["b"].is_erased = True

    @precondition(lambda self: self.used["replay"] < len(self.rows) // 5)
    @rule(promote=st.booleans())
    def replay(self, promote):
        self.used["replay"] += 1
        done = replays.replay(self.stream, f"trial{next(self.turns)}")
        assert (set(replays.diff(done)) <= {"same"}, done.failed) == (True, 0), done.diff
        if promote:
            assert replays.promote(done).status == "promoted"

    @precondition(lambda self: self.used["keys"] < 2)
    @rule(key=st.sampled_from(list(KEYS)), late=arrivals)
    def change_the_keys(self, key, late):
        """One more event then comes through a process that still has the old file."""
        self.used["keys"] += 1
        old_file = self.inbox.settings.INORDER_STREAMS
        self.write_the_file(key, self.stream.name)
        new_file, self.inbox.settings.INORDER_STREAMS = self.inbox.settings.INORDER_STREAMS, old_file
        self.send([[late]], one_by_one=False)
        self.inbox.settings.INORDER_STREAMS = new_file

    # The world

    @precondition(lambda self: self.used["time"] < 3)
    @rule(hours=st.sampled_from([1, 15, 30]))
    def let_time_pass(self, hours):
        self.used["time"] += 1
        self.wait(hours=hours)
        causes.file()
        while sweep.step():
            pass

    @precondition(lambda self: self.used["answer"] < 2)
    @rule(refusal=st.sampled_from([422, 500]))
    def receiver_breaks_or_recovers(self, refusal):
        status = 200 if self.used["answer"] else refusal
        self.used["answer"] += 1
        self.receiver.answer = lambda message: status
        for name in ("events", "state") if status == 200 else ():
            actions.retry_now(name, "tester")
        for delivery in self.stream.deliveries.filter(state="dead") if status == 200 else ():
            letters.redrive(delivery.pk, "tester")

    @precondition(lambda self: self.backup is None)
    @rule()
    def back_up(self):
        self.backup = transaction.savepoint(), deepcopy(self.model)

    @precondition(lambda self: self.backup is not None and not self.was_restored)
    @rule()
    def restore_the_backup(self):
        """The receiver keeps what it has heard, and the producers send everything again."""
        savepoint, before = self.backup
        again = [(name, e) for name, one in self.model.items() for e in one.events if "copy" not in e.actions]
        transaction.savepoint_rollback(savepoint)
        sql.run(rollbacks.RAISE_REVISIONS)
        self.write_the_file(self.key, self.stream.name)
        self.model, self.was_restored, self.revisions = before, True, Counter()
        for name, sent in again:
            self.store([(name, Sent(sent.id, sent.version, sent.data, sent.life, sent.deleted, sent.is_thin))])


def picked(choices, number):
    return choices[number % len(choices)]
