import pytest

from ingest.alerts import evaluation
from ingest.deadletters import letters
from ingest.deadletters.selection import Selection
from ingest.destinations import actions
from ingest.models import Alert, Cause, Task
from ingest.store import causes
from tests.support import projectors
from tests.support.engine import BY_TIME, LATEST, ONE_TRY, SEQUENCE, event


def groups():
    causes.file()
    return dict(Cause.objects.filter(count__gt=0).values_list("pattern", "count"))


def alerts():
    evaluation.watch()
    return sorted(Alert.objects.filter(closed_at=None).values_list("kind", "destination", "aggregate_id"))


@pytest.mark.parametrize(
    ("error", "pattern"),
    [
        ("LookupError: no customer cus_9f3a for acme", "LookupError: no customer … for …"),
        ("KeyError: 'plan'", "KeyError: 'plan'"),
        ("balance -4.50 at 2026-03-01T10:00:00Z, ann@example.com.", "balance … at …, …"),
        ("order 0b9a7c1e-aaaa-4bbb-8ccc-deadbeefcafe failed\nsecond line", "order … failed"),
        ('version must be a number, found "soon"', "version must be a number, found …"),
        ("HTTP 422 Unprocessable Entity", "HTTP 422 Unprocessable Entity"),
    ],
)
def test_ids_and_numbers_are_blanked(error, pattern):
    assert causes.pattern(error, "acme") == pattern


def test_groups_follow_their_letters(inbox, wait):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(*(event(n, 1, data={"needs": f"rate_{n}"}) for n in range(3)), event("x", 1, data={"reject": True}))
    assert groups() == {"RuntimeError: … is missing": 3, "the amount is negative": 1}
    wait(seconds=1)
    projectors.FIXED.add("rate_0")
    stream.redrive(stream.letter(aggregate_id="0"))
    stream.redrive(stream.letter(aggregate_id="1"))
    stream.discard(discarded := stream.letter(aggregate_id="x"))
    assert groups() == {"RuntimeError: … is missing": 2}
    assert [letter.aggregate_id for letter in Selection().letters("recovered")] == ["0"]
    letters.restore(discarded.pk, "tester")
    assert groups()["the amount is negative"] == 1


def test_alerts_open_once_and_close_by_themselves(inbox, wait):
    ledger, plans = inbox(SEQUENCE), inbox(BY_TIME)
    ledger.send(event("a", 2))
    assert alerts() == []
    wait(minutes=5)
    ledger.work()
    plans.send(event("t", 5, "x", data={"plan": "pro"}), event("t", 5, "y"))
    assert alerts() == alerts() == [("dead_letters", "", ""), ("gap", "", "a"), ("tie", "", "t")]
    ledger.send(event("a", 1))
    plans.send(event("t", 6))
    assert (alerts(), Alert.objects.count()) == ([], 3)


def test_work_that_is_five_minutes_late_is_overdue(inbox, receiver, wait):
    stream = inbox(LATEST)
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "state"'))
    actions.pause("crm", "tester")
    stream.send(event("a", 1))
    stream.store(event("b", 1))
    wait(minutes=4)
    assert alerts() == []
    wait(minutes=2)
    assert (alerts(), Task.objects.count()) == ([("overdue", "", ""), ("overdue", "crm", "")], 1)


def test_destination_that_pauses_itself_raises_an_alert(inbox, receiver):
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.crm", receiver.table(stream.name, "pause_after = 1"))
    receiver.answer = lambda message: 401
    stream.send(event("a", 1))
    stream.deliver()
    assert alerts() == [("destination_paused", "crm", "")]
