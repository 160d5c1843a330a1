"""An event's key is the same after a restore, and no other stored event's."""

import json
from contextlib import contextmanager

import pytest
from django.db import transaction

from ingest.deadletters import edits
from ingest.models import InboxEntry
from ingest.retention import sweep
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, event

FORGETS = 'dedupe_for = "1d"'
REMOVES = 'keep_for = "1h"'


@contextmanager
def then_restored():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def keys(stream):
    return [key and bytes(key) for key in stream.events.values_list("idempotency_key", flat=True)]


@pytest.mark.parametrize("lines", [(), (FORGETS,), (FORGETS, REMOVES)])
def test_the_same_event_gets_the_same_key_after_a_restore(inbox, wait, time_machine, lines):
    time_machine.move_to("2026-03-01T18:00:00Z", tick=False)
    stream = inbox(LATEST, *lines)
    sent = event("a", 1, occurred_at="2026-03-01T18:00:02Z")
    with then_restored():
        stream.store(sent, sent | {"data": "rival"})
        before = keys(stream)
    wait(hours=20)
    stream.store(event("b", 1), sent, sent | {"data": "rival"})
    assert keys(stream)[1:] == before
    assert len(set(filter(None, keys(stream)))) == 3


def test_the_key_covers_id_and_content(inbox):
    stream, found = inbox(LATEST), set()
    for sent in (event("a", 1, "x"), event("a", 1, "y"), event("a", 2, "x")):
        with then_restored():
            stream.store(sent)
            found.update(keys(stream))
    assert len(found) == 3


def test_an_id_accepted_again_gets_a_new_key(inbox, wait):
    stream = inbox(LATEST, FORGETS)
    for _ in range(3):
        assert [stream.store(event("a", 1)) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
        wait(days=1)
    assert len(set(keys(stream))) == 3


def test_also_when_the_inbox_has_lost_its_entry(inbox, wait):
    stream, found = inbox('ordering = "none"', FORGETS, REMOVES), set()
    for _ in range(3):
        stream.send(event("a", 1))
        found.update(keys(stream))
        wait(days=1)
        while sweep.step():
            pass
        assert not InboxEntry.objects.exists()
    assert len(found) == 3


def test_a_redriven_invalid_event_gets_the_key_that_a_resend_would(inbox):
    stream, sent = inbox(LATEST), {"id": "x", "account": "a", "version": 1, "data": {}}
    fixed = (LATEST, 'fields = { aggregate_id = "body.account" }')
    with then_restored():
        stream.send(sent, sent | {"data": {"rival": 1}})
        inbox(*fixed, name=stream.name)
        for letter in list(stream.events):
            stream.redrive(letter)
        redriven = keys(stream)
    inbox(*fixed, name=stream.name)
    stream.send(sent, sent | {"data": {"rival": 1}})
    assert keys(stream)[0] == redriven[0]
    assert len({*filter(None, redriven + keys(stream))}) == 3


@pytest.mark.parametrize("letter", [event("a", 1, data={"reject": "no"}), event("a", "soon", "a-1")])
def test_an_edited_copy_has_a_key_of_its_own(inbox, letter):
    stream, found = inbox(SEQUENCE, ONE_TRY), []
    for _ in range(2):
        with then_restored():
            stream.send(letter)
            edits.edit(stream.letter().pk, json.dumps(event("a", 1)).encode(), "tester", "fixed")
            found.append(keys(stream))
    original, copy = found[0]
    assert found[0] == found[1] and copy not in (None, original)


def test_a_letter_of_format_1_gets_no_key_when_its_id_is_read_anew(inbox):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1, data={"reject": "no"}, uuid="u"))
    stream.events.update(idempotency_key=None)
    inbox(SEQUENCE, ONE_TRY, 'fields = { id = "body.uuid" }', name=stream.name)
    stream.redrive(stream.letter())
    assert stream.event("u").idempotency_key is None
