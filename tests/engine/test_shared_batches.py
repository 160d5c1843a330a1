"""The small batches of several streams share their statements, and nothing else."""

import random
from datetime import timedelta

import psycopg
import pytest
from django.db import connection
from django.utils import timezone

from ingest.apply import batches, claims, deadlines, rounds, stream_projector, writer
from ingest.models import Erasure, Gap, Lease, Projection
from ingest.store import counts, locks
from tests.support.engine import BY_TIME, EPOCH, LATEST, MERGE, SEQUENCE, THIN, event

IN_SEQUENCE = 'ordering = "sequence"'
RULES = [
    LATEST,
    MERGE,
    BY_TIME,
    f'{IN_SEQUENCE}\ngap_timeout = "1m"',
    f'{IN_SEQUENCE}\ngap_timeout = "1h"\nprojector = "merge"\n{EPOCH}',
    'ordering = "none"',
]


def work_together(streams):
    policies = {stream.name: stream.policy for stream in streams}
    deadlines.queue_due(policies, timezone.now())
    assert rounds.drain(policies, seconds=60)


def all_about(stream):
    own, events = {"stream": stream.name}, stream.events
    return (
        [(one.external_id, one.state, one.reason, stream.outcomes(one.external_id)) for one in events.all()],
        sorted(Projection.objects.filter(**own).values_list("aggregate_id", "version", "revision", "state", "tied")),
        sorted(Gap.objects.filter(**own).values_list("aggregate_id", "state", "first", "last"), key=str),
        {
            name: amount
            for (name_of_stream, name), amount in counts.every_total().items()
            if name_of_stream == stream.name
        },
    )


@pytest.mark.parametrize("seed", range(3))
def test_streams_end_as_if_each_had_run_alone(inbox, wait, monkeypatch, seed):
    def run_or_fail(*some, run=batches.run):
        """Or a fault would hide behind the turns that each stream gets alone."""
        try:
            run(*some)
        except Exception as error:
            pytest.fail(repr(error))

    monkeypatch.setattr(batches, "run", run_or_fail)
    dice = random.Random(seed)
    pairs = [(inbox(lines), inbox(lines)) for lines in RULES]
    for step in range(6):
        for together, alone in pairs:
            sent = []
            for n in range(dice.randrange(4)):
                data = {dice.choice("xy"): dice.randrange(2)}
                sent.append(event(dice.choice("ab"), dice.randint(1, 5), f"{step}-{n}", data=data, epoch=step // 4))
            together.store(*sent)
            alone.store(*sent)
        wait(seconds=25)
        work_together([together for together, _ in pairs])
        for _, alone in pairs:
            alone.work()
    assert [all_about(together) for together, _ in pairs] == [all_about(alone) for _, alone in pairs]


def test_statements_do_not_grow_with_the_streams(inbox, monkeypatch):
    def cost(streams):
        sent, execute = [], psycopg.Cursor.execute
        for version in (2, 1):
            for stream in streams:
                stream.store(event("a", version))
            with monkeypatch.context() as patch:
                patch.setattr(psycopg.Cursor, "execute", lambda *a, **more: sent.append(1) or execute(*a, **more))
                work_together(streams)
        assert [stream.state("a") for stream in streams] == [{"n": 2}] * len(streams)
        return len(sent)

    few, many = ([inbox(lines) for lines in [LATEST, IN_SEQUENCE] * times] for times in (1, 4))
    assert cost(few) == cost(many)


def test_only_a_few_new_events_share_a_claim(inbox):
    small, other, large, crashed = streams = [inbox(LATEST) for _ in range(4)]
    for stream in streams:
        stream.store(*(event(name, 1) for name in range(claims.FEW_TASKS + (stream is large))))
    claims.claim(crashed.policy)
    Lease.objects.update(expires_at=timezone.now() - timedelta(hours=1))
    batches.leases.take_back_abandoned(crashed.policy)
    claimed, others = claims.claim_together([stream.policy for stream in streams])
    assert {batch.policy.name for batch in claimed} == {small.name, other.name}
    assert others == [large.policy, crashed.policy]
    assert claims.claim_together([small.policy, other.policy]) == ([], [])


@pytest.mark.parametrize("lines", [SEQUENCE, THIN])
def test_a_stream_with_its_users_code_runs_alone(inbox, monkeypatch, lines):
    *built_in, own = streams = [inbox(LATEST), inbox(LATEST), inbox(lines)]
    for stream in streams:
        stream.store(event("a", 1))
    runs, run = [], batches.run
    monkeypatch.setattr(batches, "run", lambda *some: (runs.append({one.policy.name for one in some}), run(*some)))
    work_together(streams)
    assert runs == [{stream.name for stream in built_in}, {own.name}]


def test_a_lease_that_is_taken_away_stops_only_its_own_stream(inbox, monkeypatch):
    kept, cancelled = streams = [inbox(LATEST), inbox(LATEST)]
    for stream in streams:
        stream.store(event("a", 1))
    write = writer.write
    monkeypatch.setattr(writer, "write", lambda *given: (locks.keep_workers_out(cancelled.name), write(*given)))
    batches.run_together([stream.policy for stream in streams])
    assert (kept.outcomes("a-1"), cancelled.outcomes("a-1"), Lease.objects.count()) == (["applied"], [], 0)


def test_a_write_that_is_refused_is_charged_to_its_own_event_only(inbox):
    sound, broken = streams = [inbox(LATEST), inbox(LATEST)]
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE ingest_projection ADD CHECK (stream <> '{broken.name}')")
    for stream in streams:
        stream.store(event("a", 1))
    work_together(streams)
    assert (sound.outcomes("a-1"), broken.event("a-1").failures) == (["applied"], 1)


def test_any_other_error_gives_each_stream_a_turn_of_its_own(inbox):
    sound, broken = streams = [inbox(LATEST), inbox(LATEST)]
    with connection.cursor() as cursor:
        cursor.execute(f"""
            CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE data_corrupted; END';
            CREATE TRIGGER fail BEFORE INSERT ON ingest_projection
                FOR EACH ROW WHEN (NEW.stream = '{broken.name}') EXECUTE FUNCTION fail()
        """)
    for stream in streams:
        stream.store(event("a", 1))
    assert batches.run_together([stream.policy for stream in streams]) == (2, [sound.policy, broken.policy])
    assert not Lease.objects.exists()


def test_an_erasure_touches_only_its_own_stream(inbox):
    kept, erased = streams = [inbox(LATEST), inbox(LATEST)]
    for stream in streams:
        stream.store(event("a", 1), event("b", 1))
    # As when intake's statement began before the erasure was committed.
    Erasure.objects.create(stream=erased.name, aggregate_id="a", at=timezone.now())
    work_together(streams)
    assert [stream.state(name) for stream in streams for name in "ab"] == [{"n": 1}, {"n": 1}, None, {"n": 1}]
    assert kept.outcomes("a-1") == ["applied"]


def test_streams_share_one_budget_and_the_longest_waiting_goes_first(inbox, monkeypatch):
    streams = [inbox(LATEST) for _ in range(3)]
    for stream in reversed(streams):
        stream.store(event("a", 1))
    monkeypatch.setattr(stream_projector, "BUDGET_SECONDS", 0)
    batches.run_together([stream.policy for stream in streams])
    assert [stream.counts("pending") for stream in streams] == [(1,), (1,), (0,)]
    work_together(streams)
    assert [stream.state("a") for stream in streams] == [{"n": 1}] * 3
