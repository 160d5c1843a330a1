"""The screens for replays, resets, baselines and policy changes."""

import re

import pytest

from consoleapp.alerts import sentences
from consoleapp.operations import sentences as operation_sentences
from consoleapp.replays import sentences as replay_sentences
from consoleapp.ui import words
from ingest.aggregates import baselines
from ingest.alerts import evaluation
from ingest.models import Alert, Replay, ReplayRow
from ingest.models.replays import Phase, ReplayStatus
from ingest.operations.words import Ending, Forecast
from ingest.values.lifecycle import Trigger
from tests.console.pages import read, submit
from tests.support import projectors
from tests.support.engine import LATEST, SEQUENCE, event
from tests.support.people import bearer
from tests.support.replays import finish, replay

OLD, NEW = "2026-01-01T00:00:00Z", "2026-06-01T00:00:00Z"


def test_every_name_has_its_words(plans):
    assert (set(replay_sentences.STATUSES), set(replay_sentences.PHASES)) == (set(ReplayStatus), set(Phase))
    assert (set(replay_sentences.KINDS), set(operation_sentences.FORECASTS)) == (set(ReplayRow.Kind), set(Forecast))
    assert set(Ending) <= set(operation_sentences.ENDINGS)
    assert all(words.trigger(one) != one for one in Trigger)
    assert len({sentences.meaning(Alert(kind=kind, stream="s", process="clock")).title for kind in Alert.Kind}) == len(
        Alert.Kind
    )


def test_a_wrong_start_keeps_what_was_typed(plans, operator):
    page = submit(operator, "/streams/plans/replay", destination="my trial", note="for the audit")
    assert ("Nothing was started" in page.text, "for the audit" in page.text) == (True, True)
    assert not Replay.objects.exists()
    assert "Cancel" in submit(operator, "/streams/plans/replay", destination="trial", rate="5").text
    assert "Cancelled after 0 events" in submit(operator, f"/replays/{Replay.objects.get().pk}/cancel").text


def card(state, event):
    if event.data["n"] == 2 and "strict" in projectors.FIXED:
        raise RuntimeError(event.data["card"])
    return {"paid_with": event.data["card"], "strict": "strict" in projectors.FIXED}


def test_differences_and_failures_are_masked(inbox, operator, admin):
    stream = inbox('ordering = "sequence"', f'projector = "{__name__}:card"', 'mask = ["body.data.card"]')
    stream.send(*(event("a", n, data={"card": f"zebrafinch{n}"}) for n in (1, 2)))
    projectors.FIXED.add("strict")
    path = f"/replays/{replay(stream).pk}"
    for pages, role in ((operator, "operator"), (admin, "admin")):
        answers = [pages.get(path), pages.get(f"{path}?show=changed")]
        answers += [bearer(role).get(f"/api{path}/{part}") for part in ("rows", "failures")]
        assert [(one.status_code, "zebrafinch" in one.text) for one in answers] == [(200, role == "admin")] * 4
    assert not read(admin, path).links(href="promote")


@pytest.mark.parametrize("order", [1, -1])
def test_a_reset_is_explained_and_accepted(plans, operator, order):
    plans.send(*[event("a", 40, occurred_at=OLD), event("a", 1, occurred_at=NEW)][::order])
    plans.send(event("a", 2, occurred_at=NEW))
    letter = f"/dead-letters/{plans.letter().pk}"
    text = read(operator, letter).text
    assert text.index("a-40 2026-01-01") < text.index("2026-01-01 00:01:00.000") < text.index("a-1 2026-06-01")
    parked = read(operator, "/parked").text
    assert "reset?" in parked and "1 held" in parked and not re.search(r"v\d\S* (of epoch \d+ )?missing", parked)
    assert "started counting again" in read(operator, "/streams/plans/aggregate?id=a").text
    assert "as a time" in submit(operator, f"{letter}/accept-reset", boundary="soon").text
    submit(operator, f"{letter}/accept-reset", boundary="2026-03-01 12:00")
    plans.work()
    text = read(operator, "/streams/plans/aggregate?id=a").text
    assert ("v2 of epoch 1 won" in text, "epoch 1 began after 2026-03-01 12:00:00" in text) == (True, True)


def test_resets_are_offered_in_bulk(plans, operator):
    plans.send(b"{")
    assert "None of these is a version reset" in submit(operator, "/operations/new", action="accept_reset").text
    plans.send(*(event(id, n, occurred_at=at) for id in "ab" for n, at in ((40, OLD), (1, NEW))))
    assert "Accept all" in read(operator, "/dead-letters?reason=version_reset").text
    assert "Accept 2 version resets" in submit(operator, "/operations/new", action="accept_reset").text


def test_a_baseline_is_suggested_and_then_shown(ledger, plans, viewer):
    ledger.send(event("a", 5001))
    assert "set a baseline" in read(viewer, "/parked").text
    for stream in (ledger, plans):
        baselines.set_baselines(stream.name, [{"aggregate_id": "a", "version": 5000, "state": {"seen": []}}], "ada")
    ledger.send(event("a", 4999))
    text = read(viewer, "/streams/ledger/aggregate?id=a").text
    assert "its baseline at v5000, then every version up to v5001" in text
    assert ("v4999 In baseline v5000 Baseline v5001 Current" in text, "Missing" in text) == (True, False)
    assert "Its state is its baseline, at v5000" in read(viewer, "/streams/plans/aggregate?id=a").text


def test_a_policy_change_is_shown_until_it_is_settled(inbox, plans, admin):
    plans.send(event("a", 1))
    inbox(LATEST, 'fields = { version = "body.data.n" }', name="plans")
    evaluation.watch()
    assert "its fields.version changed" in read(admin, "/").text
    assert "The ordering rules of plans changed" in read(admin, "/alerts").text
    assert 'fields.version the default → "body.data.n"' in read(admin, "/streams/plans").text
    assert "Write a note" in submit(admin, "/streams/plans/settle").text
    assert "nothing is being applied" not in submit(admin, "/streams/plans/settle", note="renamed").text

    inbox(LATEST, 'version_type = "text"', name="plans")
    assert not read(admin, "/streams/plans").links(href="confirm-settle")
    submit(admin, f"/replays/{replay(plans).pk}/promote")
    finish(Replay.objects.get())
    assert "nothing is being applied" not in read(admin, "/streams/plans").text


def test_the_policy_page_and_its_export_agree(inbox, viewer):
    inbox(SEQUENCE, 'clock_skew = "7m"', 'mode = "observe"', 'schemas.2.note = "Amounts are in cents."', name="books")
    for text in (read(viewer, "/streams/books").text, viewer.get("/streams/books/policy.md").text):
        wanted = ("7m", "Observe: the same rules", "Amounts are in cents.", "Replay policy")
        assert [words for words in wanted if words not in text] == []
