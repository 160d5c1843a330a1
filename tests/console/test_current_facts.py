"""Each screen says what is so now, after whatever operators have done since."""

import csv
import io
import json
import subprocess

import pytest
from django.core.management import call_command

from consoleapp.streams import example
from ingest.aggregates import corrections
from ingest.deadletters.selection import Selection
from ingest.models import Cause, Operation, Projection
from ingest.operations import control, runner
from ingest.operations.words import Action
from ingest.policies import pauses
from ingest.retention import sweep as retention_sweep
from ingest.store import causes
from tests.console.pages import read, submit
from tests.support import projectors
from tests.support.engine import BY_TIME, HISTORY, LATEST, ONE_TRY, SEQUENCE, TOKEN, TOTAL, event
from tests.support.replays import promote, replay

NOON = "2025-01-01T12:00:00Z"


@pytest.fixture
def api(client, settings):
    settings.INORDER_API_TOKEN = TOKEN
    return lambda path: client.get(f"/api/{path}", headers={"Authorization": f"Bearer {TOKEN}"}).json()


def aggregate(client, stream, id="a"):
    return read(client, f"/streams/{stream.name}/aggregate?id={id}")


def tone(page):
    """Of the verdict, whose mark is the page's first."""
    return next(one["class"] for _, one in page.elements if one.get("class", "").startswith("mark ")).split()[1]


def in_bulk(stream, action, note=""):
    operation = control.start(control.create(action, Selection(stream=stream.name), "ada").pk, "ada", note)
    runner.step()
    stream.work()
    return operation


def test_versions_that_came_after_all_are_not_called_given_up(operator, ledger):
    ledger.send(event("a", 1), event("a", 4))
    ledger.skip("a")
    assert "skipped versions 2\N{EN DASH}3" in aggregate(operator, ledger).text
    ledger.send(event("a", 2), event("a", 3))
    page = aggregate(operator, ledger)
    assert tone(page) == "warn" and "nothing waits" not in page.text
    assert "/dead-letters?stream=ledger&aggregate_id=a" in page.links()
    ledger.redrive(ledger.event("a-2"))
    assert "skipped version 3." in aggregate(operator, ledger).text
    ledger.redrive(ledger.event("a-3"))
    page = aggregate(operator, ledger)
    assert tone(page) == "good" and "skipped" not in page.text and "every version up to v4" in page.text


def test_a_version_that_was_taken_out_is_named(operator, ledger):
    ledger.send(event("a", 1), event("a", 2), event("a", 3))
    corrections.withdraw(ledger.event("a-2").pk, "root", "a test event")
    ledger.work()
    text = aggregate(operator, ledger).text
    assert "took out version 2" in text and "every version" not in text


def test_a_version_has_not_won_while_its_rival_is_a_dead_letter(operator, plans):
    plans.send(event("a", 7), event("a", 7, "rival", data={"plan": "pro"}))
    page = aggregate(operator, plans)
    assert tone(page) == "warn" and "v7 won" not in page.text
    plans.discard(plans.letter())
    page = aggregate(operator, plans)
    assert tone(page) == "good" and "v7 won" in page.text


@pytest.mark.parametrize("lines", [LATEST, SEQUENCE, TOTAL])
def test_an_aggregate_is_not_green_while_anything_is_undecided_or_dead(operator, inbox, lines):
    stream = inbox(lines)
    stream.send(event("a", 1))
    assert tone(aggregate(operator, stream)) == "good"
    stream.store(event("a", 2))
    assert tone(aggregate(operator, stream)) != "good"
    stream.send(event("a", 3, "a-1"))
    assert stream.reasons() == ["id_conflict"]
    assert tone(aggregate(operator, stream)) == "warn"


def test_a_promotion_that_moves_an_aggregates_events_is_no_discard(operator, inbox, plans):
    plans.send(event("a", 1, account="b"))
    inbox(LATEST, 'fields = { aggregate_id = "body.account" }', name="plans")
    promote(replay(plans))
    assert Projection.objects.live("plans").get(aggregate_id="a").void
    text = aggregate(operator, plans).text
    assert "change of key" in text and "event was discarded" not in text


def test_the_loser_of_a_tie_names_the_winner(operator, api, inbox):
    stream = inbox(BY_TIME)
    stream.send(event("a", NOON, "x", data={"status": "paid"}), event("a", NOON, "y", data={"status": "open"}))
    for winner, loser in ("yx", "xy"):
        corrections.choose(stream.event(winner).pk, "ada")
        stream.work()
        verdict = read(operator, f"/events/{stream.event(loser).pk}").text.partition("History")[0]
        assert f"held by {winner}" in verdict and "Won a tie" not in verdict
        answer = api(f"events/{stream.event(loser).pk}")
        assert (answer["role"], answer["version_held_by"]) == ("displaced", stream.event(winner).pk)


def test_a_conflict_whose_rival_was_discarded_says_so(operator, plans):
    plans.send(event("a", 6), event("a", 7), event("a", 7, "rival", data={"plan": "pro"}))
    letter = f"/dead-letters/{plans.letter().pk}"
    assert "other event keeps the version" in read(operator, letter).text
    corrections.withdraw(plans.event("a-7").pk, "root", "a test event")
    plans.work()
    text = read(operator, letter).text
    assert "No event holds this version" in text and "other event keeps the version" not in text


def test_resume_and_confirm_say_what_still_blocks_the_stream(admin, inbox, plans):
    plans.send(event("a", 1))
    pauses.pause_stream("plans", "ada")
    inbox(LATEST, 'fields = { version = "body.n || body.version" }', name="plans")
    text = submit(admin, "/streams/plans/resume").text
    assert "until its policy change is settled" in text and "meanwhile is being applied" not in text
    pauses.pause_stream("plans", "ada")
    text = submit(admin, "/streams/plans/settle", note="They agree.").text
    assert "until it is resumed" in text and "meanwhile is being applied" not in text
    assert "meanwhile is being applied" in submit(admin, "/streams/plans/resume").text


def test_pages_and_messages_name_a_pause(operator, ledger):
    ledger.send(event("a", 1, data={"reject": True}), event("b", 2))
    pauses.pause_stream("ledger", "ada")
    letter, sentence = ledger.letter().pk, "Nothing in ledger is applied until it is resumed."
    assert sentence in submit(operator, "/operations/new", action="redrive").text
    assert f"Redriven. {sentence}" in submit(operator, f"/dead-letters/{letter}/redrive").text
    assert f"Skipped. {sentence}" in submit(operator, f"/parked/{ledger.gap('b').gap.pk}/skip").text
    for path in ("/parked", f"/events/{letter}", "/streams/ledger/aggregate?id=b"):
        assert sentence in read(operator, path).text


def test_a_sample_that_a_pause_kept_waiting_has_not_failed(ledger, wait):
    ledger.store(*(event(f"a{n}", 1, data={"needs": "a rate"}) for n in range(runner.SAMPLE + 5)))
    ledger.work()
    projectors.FIXED.add("a rate")
    pauses.pause_stream("ledger", "ada")
    operation = in_bulk(ledger, Action.REDRIVE)
    wait(minutes=2)
    runner.step()
    operation.refresh_from_db()
    assert (operation.status, operation.acted_to) == ("running", runner.SAMPLE)


def sweep(wait):
    for _ in range(3):
        wait(minutes=1)
        while retention_sweep.step():
            pass
        causes.file()


def test_keep_for_leaves_no_group_that_counts_removed_letters(inbox, wait):
    stream = inbox(TOTAL, 'keep_for = "1s"')
    stream.send({"id": "x"}, b"not json", {"id": "x", "data": 1})
    causes.file()
    assert Selection().filed() == 2
    for letter in stream.events.filter(state="dead"):
        stream.discard(letter)
    sweep(wait)
    assert not stream.events and Selection().filed() == 0


def test_removed_events_still_count_and_hold_their_versions(operator, inbox, wait):
    stream = inbox(SEQUENCE, 'keep_for = "1s"')
    stream.send(event("a", 1), event("a", 4))
    stream.skip("a")
    stream.send(event("a", 2))
    stream.redrive(stream.letter())
    sweep(wait)
    assert not stream.events and "skipped version 3." in aggregate(operator, stream).text
    stream.send(event("a", 2, "rival", data={"plan": "pro"}))
    page = read(operator, f"/dead-letters/{stream.letter().pk}")
    assert "cannot be rebuilt" in page.text and "has been discarded" not in page.text
    assert not [one for _, one in page.elements if one.get("action", "").endswith("/redrive")]


def test_a_discard_that_lets_a_correction_count_says_so_first(operator, ledger):
    ledger.send(event("a", 1, data={"reject": True}), event("a", 1, "fixed"))
    failed = ledger.event("a-1")
    for path in (f"/dead-letters/{failed.pk}", f"/dead-letters/{failed.pk}/confirm-discard"):
        text = read(operator, path).text
        assert "event fixed, then counts" in text and "Skips this version" not in text
    ledger.discard(failed)
    assert ledger.event("fixed").state == "applied"


def test_a_reset_that_repeats_a_version_does_not_call_it_lower(operator, ledger):
    ledger.send(*(event("a", n, occurred_at=NOON) for n in (1, 2)))
    ledger.send(event("a", 2, "again", occurred_at="2025-01-01T16:00:00Z"))
    assert ledger.reasons() == ["version_reset"]
    text = read(operator, f"/dead-letters/{ledger.letter().pk}").text
    assert text.count("with the same version") == 2 and "lower version" not in text + aggregate(operator, ledger).text


def test_a_late_partial_snapshot_is_not_said_to_change_nothing(operator, inbox):
    stream = inbox(LATEST, 'projector = "merge"')
    stream.send(event("a", 2), event("a", 1, data={"plan": "pro"}))
    assert stream.state("a") == {"n": 2, "plan": "pro"}
    assert "changed nothing" not in aggregate(operator, stream).text
    assert "not applied" not in read(operator, f"/events/{stream.event('a-1').pk}").text
    assert "whole snapshot" not in read(operator, f"/streams/{stream.name}").text


def test_recovered_letters_keep_their_reason_error_and_number(operator, api, ledger):
    ledger.send(*(event(id, 1, data={"needs": "a rate"}) for id in "abc"))
    causes.file()
    cause = Cause.objects.get()
    projectors.FIXED.add("a rate")
    ledger.discard(ledger.event("c-1"))
    in_bulk(ledger, Action.REDRIVE)
    causes.file()
    export, out = "/dead-letters/export?state=recovered&format=", io.StringIO()
    call_command("letters", "--state", "recovered", "--json", stdout=out)
    for rows in (
        csv.DictReader(operator.get(f"{export}csv").getvalue().decode("utf-8-sig").splitlines()),
        map(json.loads, operator.get(f"{export}jsonl").getvalue().splitlines()),
        map(json.loads, out.getvalue().splitlines()),
        api("dead-letters?state=recovered")["items"],
    ):
        assert [(row["reason"], row["error"]) for row in rows] == [("retries_exhausted", cause.pattern)] * 2
    text = read(operator, f"/dead-letters?cause={cause.pk}&state=recovered").text
    assert "3 failed" in text and "0 dead, 1 discarded, 2 recovered" in text


def test_skip_all_is_not_offered_for_holds_and_says_why(operator, ledger):
    ledger.send(event("a", 1, data={"reject": True}), event("a", 2))
    assert "Skip all" not in read(operator, "/parked").text
    text = submit(operator, "/operations/new", action="skip").text
    assert "is held by" in text and "moved on" not in text and not Operation.objects.exists()


def test_a_bulk_skip_shows_wherever_a_single_one_does(operator, ledger):
    ledger.send(event("a", 3), event("b", 1))
    operation = in_bulk(ledger, Action.SKIP, "never issued")
    for path in ("/parked", "/streams/ledger/aggregate?id=a", f"/events/{ledger.event('a-3').pk}"):
        page = read(operator, path)
        assert "Versions 1 to 2 of a" in page.text and "never issued" in page.text
        assert f"/operations/{operation.pk}" in page.links()
    assert "never issued" not in aggregate(operator, ledger, "b").text


def test_a_baseline_is_set_before_the_first_event(operator, ledger):
    form = "/streams/ledger/confirm-baseline"
    assert form in read(operator, "/streams/ledger").links() and "Aggregate id" in read(operator, form).text
    fields = {"version": "40", "state": '{"seen": [40]}'}
    assert "Nothing was set" in submit(operator, "/streams/ledger/baseline", **fields).text
    assert "at v40" in submit(operator, "/streams/ledger/baseline", aggregate_id="a", **fields).text
    ledger.send(event("a", 41))
    assert ledger.seen("a") == [40, 41]


@pytest.mark.parametrize("verify", ["", 'verify = { scheme = "standard-webhooks", secret_env = "TEST_SIGNING" }'])
def test_the_example_sends_no_made_up_data_to_a_projector(inbox, tmp_path, monkeypatch, verify):
    monkeypatch.setenv("TEST_SIGNING", "whsec_" + "c2VjcmV0" * 4)
    made = example.curl(inbox(SEQUENCE, verify).policy, "url", tmp_path)
    command = ["sh", "-c", made.command.replace("curl", r"printf '%s\n'", 1)]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).stdout == b""
    (tmp_path / example.FILE).write_text(made.outline)
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()[-1] == made.outline


def test_a_projectors_failure_is_named_after_the_projector(operator, inbox):
    stream = inbox(LATEST, HISTORY, ONE_TRY)
    stream.send(event("a", 1, data={"needs": "a rate"}))
    for path in ("/events", "/events/attempts", f"/events/{stream.letter().pk}"):
        text = read(operator, path).text
        assert "Projector error" in text and "Handler error" not in text
    assert stream.outcomes("a-1") == ["handler_error"]
