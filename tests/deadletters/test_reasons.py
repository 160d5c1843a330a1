"""A new reason cannot be added without its advice and its place in the runbook."""

import re
from pathlib import Path

import pytest

from ingest.deadletters import reasons
from ingest.values.delivery import DeliveryOutcome
from ingest.values.lifecycle import Reason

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
    section = (ROOT / "docs/runbook.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    # A heading, a row or a paragraph of its own. A mention in another's text is not enough.
    assert set(names) <= set(re.findall(r"^[#|* -]*`(\w+)`", section, re.MULTILINE))


def test_no_template_compares_a_reason_by_name():
    comparison = re.compile(r"""reason (?:==|!=|in|not in) ["']""")
    assert [path.name for path in (ROOT / "templates").rglob("*.html") if comparison.search(path.read_text())] == []
