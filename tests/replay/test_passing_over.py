"""A replay after a change of ordering goes on without versions that never came, and says so."""

from io import StringIO

from django.core.management import call_command
from django.urls import reverse

from ingest.models import OperatorDecision
from ingest.replay import control
from tests.console.pages import read
from tests.support.engine import HISTORY, LATEST, SEQUENCE, event
from tests.support.people import bearer, person, signed_in
from tests.support.replays import finish, replay


def test_missing_versions_are_counted_shown_and_given_up_on_promotion(inbox):
    stream, admin = inbox(LATEST, HISTORY, name="s"), signed_in(person("root", "admin"))
    stream.send(*(event("a", n) for n in (1, 4, 6)), event("b", 2), event("c", 1), event("c", 2))
    inbox(SEQUENCE, name="s")
    done, said = replay(stream), StringIO()
    call_command("replay", id=done.pk, stdout=said)
    for text in (*(read(admin, path).text for path in _pages(done)), said.getvalue()):
        assert "missing versions of 2 aggregates" in text and "a: versions 2 to 3" in text and "b: version 1" in text
    answer = bearer("viewer").get(f"/api/replays/{done.pk}").json()
    first = {"aggregate_id": "a", "epoch": 0, "first": 2, "last": 3}
    assert (answer["passed_over"], answer["passed_over_examples"][0], OperatorDecision.objects.count()) == (2, first, 0)

    finish(control.promote(done.pk, "ada"))
    given_up = OperatorDecision.objects.filter(kind="give_up", actor="ada").values_list("aggregate_id", "first", "last")
    assert sorted(given_up) == [("a", 2, 3), ("a", 5, 5), ("b", 1, 1)]
    texts = [read(admin, f"/streams/s/aggregate?id={id}").text for id in "ac"]
    assert [("every version" in text, "ada skipped" in text) for text in texts] == [(False, True), (True, False)]
    assert replay(stream, "again").passed_over == 0


def _pages(done):
    return f"/replays/{done.pk}", reverse("console:confirm-promote", args=[done.pk])
