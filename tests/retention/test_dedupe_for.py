"""`dedupe_for` deletes inbox entries, and what relied on them stays right."""

import json

import pytest
from django.db import connection

from ingest.deadletters import edits
from ingest.erasure import erasures
from ingest.models import InboxEntry, RemovedEvent
from ingest.reports import search
from ingest.retention import expiry, sweep
from tests.engine.test_idempotency_keys import keys, then_restored
from tests.retention.test_erasure import MARKER, tables_holding
from tests.retention.test_erasure_leftovers import digests, imported
from tests.support.engine import BY_TIME, LATEST, ONE_TRY, SEQUENCE, event

A_DAY = 'dedupe_for = "1d"'
OTHER_FIELDS = 'fields = { id = "body.uuid", aggregate_id = "body.account" }'


def remembered(stream):
    return sorted(InboxEntry.objects.filter(stream=stream.name).values_list("external_id", flat=True))


def found(stream, id):
    return [one.pk for one in search.events(id, [stream.name])]


def entries_read(work):
    """How many inbox rows PostgreSQL fetched for it."""
    ask = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'ingest_inboxentry'"
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE ingest_inboxentry")
        before = cursor.execute(ask).fetchone()[0]
        work()
        return cursor.execute(ask).fetchone()[0] - before


def test_only_entries_past_their_window_go_and_in_bounded_steps(inbox, wait, monkeypatch):
    monkeypatch.setattr(expiry, "STEP", 2)
    stream, other = inbox(LATEST, A_DAY), inbox(LATEST)
    for one in (stream, other):
        one.send(*(event("a", version) for version in range(1, 6)))
    wait(hours=12)
    stream.send(event("b", 1))
    wait(hours=13)
    left = []
    while sweep.step():
        left.append(len(remembered(stream)))
    assert (left, remembered(stream), len(remembered(other))) == ([4, 2, 1], ["b-1"], 5)
    assert (stream.events.count(), stream.store(event("a", 1), event("b", 1))) == (6, (1, 1, 0))


def test_an_entry_from_a_host_whose_clock_is_ahead_is_not_passed_over(inbox, wait, prune):
    stream = inbox(LATEST, A_DAY)
    wait(seconds=10)
    stream.send(event("a", 1))
    wait(seconds=-5)
    assert sweep.step()
    assert remembered(stream) == ["a-1"]
    prune()
    assert remembered(stream) == []


def test_an_id_that_passed_to_a_later_event_keeps_its_entry(inbox, wait, prune):
    stream = inbox(LATEST, A_DAY)
    stream.send(event("a", 1))
    wait(days=1)
    stream.send(event("a", 2, "a-1"))
    prune(days=0.5)
    assert (stream.store(event("a", 2, "a-1")), len(found(stream, "a-1"))) == ((0, 1, 0), 2)


@pytest.mark.parametrize("at_first", [(), (A_DAY,)])
def test_search_and_import_still_know_the_events(inbox, prune, at_first):
    stream = inbox(SEQUENCE, ONE_TRY, *at_first)
    sent = [event("a", 1), event("a", 2, data={"reject": "no"})]
    stream.send(*sent)
    copy = edits.edit(stream.letter().pk, json.dumps(event("a", 2)).encode(), "tester", "fixed")
    inbox(SEQUENCE, ONE_TRY, A_DAY, name=stream.name)
    prune()
    assert remembered(stream) == []
    assert (found(stream, "a-1"), found(stream, "a-2")) == ([stream.event("a-1").pk], [copy.pk, copy.pk - 1])
    assert imported(stream, *sent, event("a", 3, "a-1")) == (1, 2, 0)
    prune()
    assert (remembered(stream), imported(stream, *sent, event("a", 3, "a-1"))) == ([], (0, 3, 0))


def test_an_invalid_or_conflicting_event_is_still_kept_once(inbox, prune):
    stream = inbox(LATEST, A_DAY)
    letters = [event("a", 1, data={"other": 1}), event("a", "soon")]
    stream.send(event("a", 1), *letters)
    prune()
    stream.send(event("a", 2, "a-1"), *letters)
    assert stream.reasons() == ["id_conflict", "validation_failed"]


@pytest.mark.parametrize("at_first", [(), (A_DAY,)])
def test_each_use_of_an_id_has_its_own_key_whether_or_not_its_entry_was_deleted(inbox, wait, prune, at_first):
    stream = inbox(LATEST, *at_first)
    stream.send(event("a", 1))
    inbox(LATEST, A_DAY, name=stream.name)
    for _ in range(3):
        wait(days=2)
        with then_restored():
            stream.send(event("a", 1))
            before = keys(stream)
        prune()
        assert remembered(stream) == []
        stream.send(event("a", 1))
        assert keys(stream) == before
    assert len(set(keys(stream))) == 4


def test_erasure_finds_all_and_an_import_then_stores_nothing(inbox, prune):
    stream = inbox(LATEST, A_DAY)
    sent = event("a", 1, data={"who": MARKER})
    stream.send({"id": "a-1", "who": MARKER}, sent)
    prune()
    erasures.erase(stream.name, "a", "tester", "asked for")
    assert (tables_holding(MARKER), digests(stream), imported(stream, sent)) == ([], set(), (0, 1, 0))


def test_an_id_claimed_by_a_late_redrive_has_its_whole_window_and_then_goes(inbox, prune):
    stream, sent = inbox(LATEST, A_DAY), {"id": "old", "uuid": "new", "account": "a", "version": 1}
    stream.send(sent)
    prune()
    inbox(LATEST, A_DAY, OTHER_FIELDS, name=stream.name)
    stream.redrive(stream.letter())
    prune(days=0.5)
    assert stream.store(sent) == (0, 1, 0)
    prune()
    assert (remembered(stream), len(found(stream, "new"))) == ([], 1)


def test_no_digest_stays_under_a_changed_id_once_keep_for_has_removed_the_event(inbox, prune):
    stream = inbox(SEQUENCE)
    stream.send({"id": "old", "uuid": "new", "account": "a", "version": 1, "data": {"n": 1}})
    inbox(SEQUENCE, 'keep_for = "1h"', OTHER_FIELDS, name=stream.name)
    stream.redrive(stream.letter())
    prune()
    erasures.erase(stream.name, "a", "tester", "asked for")
    assert (stream.events.count(), digests(stream)) == (0, set())


@pytest.mark.fresh_plans
def test_neither_a_sweep_nor_an_erasure_reads_the_whole_inbox(inbox, wait, prune):
    stream = inbox(LATEST, A_DAY)
    stream.send(event("old", 1))
    wait(hours=20)
    stream.send(event("a", 1), event("a", "soon"))
    stream.store(*(event("b", version) for version in range(1, 3001)))
    assert entries_read(lambda: prune(days=0.5)) < 20
    assert "old-1" not in remembered(stream)
    assert entries_read(lambda: erasures.erase(stream.name, "a", "tester", "asked for")) < 20


def test_where_versions_can_tie_only_the_highest_removed_one_is_remembered(inbox, prune):
    stream = inbox(BY_TIME, 'keep_for = "1h"')
    for versions in ((1, 2, 3), (4, 5)):
        stream.send(*(event("a", version) for version in versions))
        prune()
        assert RemovedEvent.objects.count() == 1
