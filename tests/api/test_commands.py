"""`letters`, `redrive` and `discard`, with no `serve` running."""

import io
import json

import pytest
from django.core.management import CommandError, call_command

from tests.support import projectors
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, event


def run(*arguments):
    call_command(*arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


@pytest.fixture
def broken(inbox):
    stream = inbox(SEQUENCE, ONE_TRY, name="ledger")
    stream.store(*(event(f"a{n}", 1, data={"needs": "fix"}) for n in range(25)))
    stream.send(event("\x1b[2J", 1, data={"reject": True}))
    return stream


def test_listing(broken):
    assert "\\x1b[2J" in run("letters")
    assert len(run("letters", "--json", "--reason=retries_exhausted").splitlines()) == 25
    assert [json.loads(line)["count"] for line in run("letters", "--causes", "--json").splitlines()] == [25, 1]


def test_redrive_stops_at_its_sample_until_the_fault_is_mended(broken):
    with pytest.raises(CommandError, match="sample died again"):
        run("redrive", "--text=fix", "--yes")
    projectors.FIXED.add("fix")
    assert "25  Applied" in run("redrive", "--text=fix", "--yes")
    assert broken.counts("applied", "dead") == (25, 1)


def test_redrive_sends_deliveries(inbox, receiver):
    stream = inbox(LATEST)
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "state"'))
    receiver.answer = lambda message: 422
    stream.send(event("a", 1))
    stream.deliver()
    receiver.answer = lambda message: 200
    run("redrive", "--destination=crm", "--yes")
    assert stream.deliveries.get().state == "delivered"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--yes --note=why", "or --all"),
        ("--stream= --yes --note=why", "stream is empty"),
        ("--stream=typo --yes --note=why", "no such stream"),
        ("--all --yes", "with --note"),
        ("--all --note=why", "Add --yes"),
    ],
)
def test_a_doubtful_discard_changes_nothing(broken, arguments, problem):
    with pytest.raises(CommandError, match=problem):
        run("discard", *arguments.split())
    assert broken.counts("dead") == (26,)


@pytest.mark.parametrize(("typed", "discarded"), [("y\n", 1), ("\n", 0)])
def test_discard_asks(broken, monkeypatch, typed, discarded):
    monkeypatch.setattr("sys.stdin", keys := io.StringIO(typed))
    keys.isatty = lambda: True
    run("discard", str(broken.event("a1-1").pk), "--note=test data")
    assert broken.counts("discarded") == (discarded,)
