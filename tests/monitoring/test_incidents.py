"""Alerts that report one moment, and the notes on acknowledgements."""

import pytest

from ingest import audit
from ingest.alerts import evaluation
from ingest.models import Alert
from tests.console.pages import read, submit
from tests.monitoring.test_conditions import alerts
from tests.monitoring.test_notifications import look, told
from tests.support.engine import LATEST
from tests.support.people import bearer


@pytest.mark.parametrize(("kind", "stream"), [("database_rollback", ""), ("messages_lost", "plans")])
def test_an_incident_pages_shows_its_note_and_stays_until_acknowledged(
    inbox, paged, receiver, wait, operator, kind, stream
):
    inbox(LATEST, name="plans")
    paged()

    def settle():
        look()
        wait(seconds=30)
        look()

    for times in (1, 2):
        audit.record("Inorder", kind, note := f"Offsets <b>{times}</b> to 9 are gone.", stream=stream)
        settle()
        assert told(receiver)[-1] == [("opened", kind, 1)]
        wait(days=2)
        assert alerts() == [(kind, "")]
        link = f"/alerts/mend/{kind}/{stream}".rstrip("/")
        for path in ("/", "/alerts", operator.get(link).url):
            assert note in read(operator, path).text
        assert bearer("viewer").get("/api/alerts").json()["items"][0]["detail"] == note
        action = "acknowledge" if times == 1 else "acknowledge-group"
        submit(operator, f"/alerts/{Alert.objects.get(closed_at=None).pk}/{action}")
        assert alerts() == []
        settle()
        assert told(receiver)[-1] == [("closed", kind, 0)]
        assert "is not open" in read(operator, operator.get(link).url).text


@pytest.mark.parametrize("action", ["acknowledge", "acknowledge-group"])
def test_an_acknowledgement_takes_a_note_that_the_next_person_sees(inbox, operator, action):
    inbox(LATEST).send(b"not JSON")
    evaluation.watch()
    assert [one for _, one in read(operator, "/alerts").elements if one.get("name") == "note"]
    submit(operator, f"/alerts/{Alert.objects.get().pk}/{action}", note="Asked the billing team")
    assert "Asked the billing team" in read(operator, "/alerts").text
