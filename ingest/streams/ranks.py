"""What an event's payload counts for in a tie."""

from decimal import Decimal
from typing import Any

from ingest.streams.config.policy import Policy
from ingest.streams.presets.preset import guarded
from ingest.values import exact_json


def rank(policy: Policy, document: dict[str, Any]) -> list[tuple[int, Any]]:
    """The event's `tie_break` values, in a form that compares across types: null < booleans < numbers < text."""
    values = (expression.find(document) for expression in policy.tie_breakers)
    return [_comparable(value) for value in values]


def preset_rank(policy: Policy, document: dict[str, Any]) -> list[tuple[int, Any]]:
    if not (policy.preset_ties and policy.preset_ties.rank):
        return []
    values = policy.preset_ties.rank
    ranked: list[tuple[int, Any]] = guarded("the preset's rank", lambda: list(map(_comparable, values(document))))
    return ranked


def _comparable(value: Any) -> tuple[int, Any]:
    if value is None or isinstance(value, bool):
        return (0, -1 if value is None else value)
    if isinstance(value, int | float | Decimal):
        return (1, value)
    return (2, value) if isinstance(value, str) else (3, exact_json.canonical(exact_json.storable(value)))
