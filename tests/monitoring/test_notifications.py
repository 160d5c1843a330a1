import threading

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from ingest.alerts import evaluation, messages, notifications
from ingest.alerts.watchdog import Watchdog
from ingest.models import Alert, Stream
from ingest.streams import ConfigError
from tests.monitoring.conftest import CONSOLE
from tests.support.engine import LATEST, SEQUENCE, event
from tests.support.people import bearer


def look():
    evaluation.watch()
    notifications.notify()


@pytest.fixture
def settle(wait):
    def settle():
        look()
        wait(seconds=30)
        look()

    return settle


def told(receiver):
    taken = [one.message["alerts"] for one in receiver.requests if one.status == 200]
    return [[(change["status"], change["kind"], change["count"]) for change in changes] for changes in taken]


@pytest.mark.fresh_plans
def test_3000_gaps_are_one_message_and_their_end_is_another(inbox, paged, receiver, wait, settle, viewer, mailoutbox):
    stream = inbox('ordering = "sequence"', 'owner = "<!channel> & co"', name="ledger")
    paged('email = "oncall@example.com"')
    stream.store(*(event(f"private{n}", 2, data={"card": "private"}) for n in range(3000)))
    stream.work()
    wait(minutes=5)
    stream.work()
    settle()
    settle()
    assert told(receiver) == [[("opened", "dead_letters", 1), ("opened", "gap", 3000)]]
    [request], [mail] = receiver.requests, mailoutbox
    assert "&lt;!channel&gt; &amp; co" in request.message["text"]
    assert "Gaps timed out in ledger (3,000)" in mail.body
    assert "private" not in request.raw.decode() + mail.body
    link = request.message["alerts"][1]["url"]
    assert link in mail.body
    assert viewer.get(link.removeprefix(CONSOLE)).url == "/parked?stream=ledger"
    stream.store(*(event(f"private{n}", 1) for n in range(3000)))
    stream.work()
    settle()
    assert told(receiver)[1:] == [[("closed", "dead_letters", 0), ("closed", "gap", 0)]]


@pytest.mark.parametrize("kind", Alert.Kind)
def test_every_kind_has_words_and_a_screen(inbox, viewer, kind):
    inbox(LATEST, name="plans")
    assert messages.title(kind, "plans", process="apply")
    assert viewer.get(f"/alerts/mend/{kind}/plans", follow=True).status_code == 200


def test_failed_message_is_retried_in_order_and_shown(inbox, paged, receiver, wait, settle, viewer, caplog):
    stream = inbox(LATEST)
    paged()
    receiver.answer = lambda message: 500
    stream.send(b"not JSON")
    settle()
    look()
    assert receiver.statuses() == [500]
    assert "the webhook answered HTTP 500" in viewer.get("/").text
    stream.discard(stream.letter())
    settle()
    receiver.answer = lambda message: 200
    wait(minutes=5)
    settle()
    assert told(receiver) == [[("opened", "dead_letters", 1), ("closed", "dead_letters", 0)]]
    assert "a-secret-path" not in caplog.text


def test_cause_that_comes_back_at_once_is_announced_once(inbox, paged, receiver, settle):
    stream = inbox(LATEST)
    paged()
    for body in (b"one", b"two"):
        stream.send(body)
        settle()
        stream.discard(stream.letter())
        look()
    assert told(receiver) == [[("opened", "dead_letters", 1)]]


def test_observed_stream_pages_nobody(inbox, paged, receiver, settle):
    stream = inbox(SEQUENCE, 'mode = "observe"')
    paged()
    stream.send(b"not JSON")
    settle()
    assert (Alert.objects.count(), receiver.requests) == (1, [])


@pytest.mark.django_db(transaction=True)
def test_second_clock_does_not_send_what_the_first_is_sending(inbox, paged, receiver, settle):
    stream = inbox(LATEST)
    paged()
    stream.send(b"not JSON")
    second = threading.Lock()

    def answer(message):
        if second.acquire(blocking=False):
            look()
            connection.close()
        return 200

    receiver.answer = answer
    settle()
    assert receiver.statuses() == [200]


def test_a_test_says_which_channel_failed(inbox, paged, receiver, viewer):
    inbox(LATEST, name="plans")
    assert "Add [alerts]" in viewer.get("/streams/plans").text
    paged()
    assert "Add [alerts]" not in viewer.get("/streams/plans").text
    assert bearer("operator").post("/api/alerts/test", content_type="application/json").json() == {"webhook": None}
    receiver.answer = lambda message: 404
    with pytest.raises(CommandError, match="webhook answered HTTP 404"):
        call_command("test_alerts")


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("", "url_env: missing"),
        ('url_env = "NOT_SET"', "NOT_SET is not set"),
        ('url_env = "TEST_TOKEN"', "url_env: it must hold a whole URL"),
        ('url_env = "https://example.com/hook"', "url_env: write the name of a variable"),
        ('email = "a@example.com, b@example.com"', "write one address"),
        ('email = "a@example.com"\nconsole_url = "ops"', "console_url: write the address"),
        ('emial = "a@example.com"', "did you mean email"),
    ],
)
def test_wrong_table_is_explained(inbox, table, problem):
    inbox(LATEST)
    with pytest.raises(ConfigError, match=rf"\[alerts\] .*{problem}"):
        inbox.configure("alerts", table)


def test_a_process_with_another_policy_logs_that_once(inbox, caplog):
    stream, watchdog = inbox(LATEST), Watchdog()
    watchdog.check()
    assert "restart" not in caplog.text
    Stream.objects.update(digest=1)
    watchdog.check()
    watchdog.check()
    assert caplog.text.count(f"needs a restart: its policy for {stream.name} ") == 1
