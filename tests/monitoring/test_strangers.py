"""Who is woken for refused requests. They are real requests, since the rule reads the causes that intake words."""

import pytest

from ingest.models import Alert
from tests.monitoring.test_notifications import look, told
from tests.support.engine import LATEST, TOKEN, event

SECRETS = {"+": TOKEN, "x": "an-old-token", "?": None}


@pytest.fixture
def minutes(client, receiver, wait):
    """Each word is a minute's requests: + accepted, x a wrong secret, ? none. Gives the minute of the first page."""

    def play(stream, script):
        for minute, requests in enumerate(script.split()):
            for kind in requests.strip("."):
                headers = {"Authorization": f"Bearer {SECRETS[kind]}"} if SECRETS[kind] else {}
                answer = client.post(f"/in/{stream.name}", event("a", 1), "application/json", headers=headers)
                assert answer.status_code == (200 if kind == "+" else 401)
                wait(milliseconds=1)
            stream.work()
            look()
            wait(seconds=10)
            look()
            if told(receiver):
                assert told(receiver) == [[("opened", "refusals", 1)]]
                return minute
            wait(seconds=50)
        assert {alert.kind for alert in Alert.objects.all()} == {"refusals"}
        return None

    return play


@pytest.mark.parametrize(
    ("script", "paged_in"),
    [
        pytest.param("+ " + "?" * 20 + " ." * 12, None, id="a scanner on a quiet stream"),
        pytest.param("+? " * 13, None, id="a scanner that stays, on a busy stream"),
        pytest.param("+ xxxxxxxx" + " +" * 12, None, id="a stranger guesses, on a busy stream"),
        pytest.param("+ x + . ? . . .", None, id="a guess, and later a scanner"),
        pytest.param("+ x x x x", 3, id="the sender's secret turns wrong"),
        pytest.param("x . . .", 2, id="its first request has the wrong secret"),
        pytest.param("+" + " ?" * 12, 11, id="a proxy strips the header"),
        pytest.param("+x+ " * 12, 10, id="one of two producers has the wrong secret"),
        pytest.param("+" + "x" * 100 + "+ +", 0, id="a whole batch of it is refused"),
    ],
)
def test_only_what_looks_like_the_sender_pages(inbox, paged, minutes, script, paged_in):
    stream = inbox(LATEST)
    paged()
    assert minutes(stream, script) == paged_in


@pytest.mark.parametrize(("headers", "is_sent"), [({}, False), ({"X-Hub-Signature-256": "sha256=00"}, True)])
def test_a_sender_that_never_retries_pages_at_once(inbox, paged, client, receiver, wait, headers, is_sent):
    stream = inbox('preset = "github"', 'verify = { secret_env = "TEST_TOKEN" }')
    paged()
    assert client.post(f"/in/{stream.name}", {}, "application/json", headers=headers).status_code == 401
    look()
    wait(seconds=10)
    look()
    assert bool(told(receiver)) == is_sent
