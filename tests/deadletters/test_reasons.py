"""A new reason cannot be added without its advice and its place in the runbook."""

import re
from pathlib import Path

import pytest

from ingest.deadletters import reasons
from ingest.values.delivery import DeliveryOutcome
from ingest.values.lifecycle import Reason
from tests.support.engine import LATEST

ROOT = Path(__file__).parents[2]
FAILED_DELIVERIES = set(DeliveryOutcome) - {DeliveryOutcome.DELIVERED}


def test_every_reason_has_an_entry():
    assert set(reasons.EVENT_REASONS) == set(Reason)
    assert set(reasons.DELIVERY_REASONS) == FAILED_DELIVERIES


@pytest.mark.parametrize("reason", Reason)
def test_a_redrive_is_explained_unless_the_event_is_erased(reason):
    assert bool(reasons.of(reason).one.redrive) == (reason != Reason.ERASED)


@pytest.mark.parametrize(("heading", "names"), [("Dead events", Reason), ("Dead deliveries", FAILED_DELIVERIES)])
def test_the_runbook_has_a_section_for_every_reason(heading, names):
    section = (ROOT / "docs/how-to/runbook.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    # It must begin a paragraph or a list item. A mention in another reason's text is not enough.
    assert set(names) <= set(re.findall(r"^(?:[*-] |\*\*|For )*`(\w+)`", section, re.MULTILINE))


def test_no_template_compares_a_reason_by_name():
    comparison = re.compile(r"""reason (?:==|!=|in|not in) ["']""")
    assert [path.name for path in (ROOT / "templates").rglob("*.html") if comparison.search(path.read_text())] == []


def test_a_transport_gives_its_own_fix_until_its_destination_is_removed(inbox, receiver):
    inbox(LATEST, name="plans")
    inbox.configure("destinations.crm", receiver.table("plans", 'send = "state"'))
    assert "signing secret" in reasons.of_delivery("auth_failed", "crm").group.fix
    assert reasons.of_delivery("auth_failed", "removed").one == reasons.DELIVERY_REASONS["auth_failed"]
