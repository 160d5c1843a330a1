"""Who sees which of an event's headers."""

import pytest
from django.urls import reverse

from ingest.models import Payload
from tests.support.engine import LATEST, event
from tests.support.people import bearer

SENT = {"x-origin-verify": "proxysecret", "user-agent": "curl/8"}


def shown(client, role, one):
    """The values that both the page and the API show."""
    page = client.get(reverse("console:event", args=[one.pk]), follow=True).content.decode()
    headers = bearer(role).get(f"/api/events/{one.pk}").json()["headers"]
    assert SENT.keys() <= headers.keys() and all(name in page for name in SENT) and ":omitted" not in page
    in_page = {value for value in SENT.values() if value in page}
    assert in_page == {*headers.values()} & {*SENT.values()}
    return in_page


def test_a_valid_event_shows_only_the_name(plans, admin):
    plans.store(event("a", 1), headers=SENT)
    assert shown(admin, "admin", plans.events.get()) == {"curl/8"}


def test_only_an_admin_sees_an_invalid_events_values(plans, admin, operator):
    plans.store(event("a", "soon"), headers=SENT)
    assert shown(admin, "admin", plans.letter()) == {"curl/8", "proxysecret"}
    assert shown(operator, "operator", plans.letter()) == {"curl/8"}


def test_what_format_1_stored_is_hidden_until_it_is_listed(inbox, plans, admin):
    plans.store(event("a", 1))
    Payload.objects.update(headers=SENT)
    assert shown(admin, "admin", plans.events.get()) == {"curl/8"}
    inbox(LATEST, 'keep_headers = "x-origin-*"', name="plans")
    assert shown(admin, "admin", plans.events.get()) == {"curl/8", "proxysecret"}


@pytest.mark.parametrize("added", [{":offset": "1"}, {"sqs-message-id": "m"}, {"exchange": "", "routing-key": "k"}])
def test_a_brokers_headers_are_shown(plans, viewer, added):
    plans.store(event("a", 1))
    Payload.objects.update(headers=SENT | added)
    assert shown(viewer, "viewer", plans.events.get()) == {"curl/8", "proxysecret"}
