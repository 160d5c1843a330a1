"""Orders an entity's events that share a second or a stage."""

from math import inf
from typing import Any

from ingest.streams.presets import Document, Ties, at
from ingest.streams.presets.github.payloads import FIRST_ACTIONS, STAGES, action, entity, name, triggered_at
from ingest.values import times
from ingest.values.errors import Invalid


def _rank(event: Document) -> tuple[Any, ...]:
    """Open and closed have no rank, since what is closed can reopen."""
    is_first = action(event) in FIRST_ACTIONS
    if name(event) in ("check_run", "workflow_job", "workflow_run"):
        return *_progress(event), _recency(event)
    if name(event) == "status":
        return (entity(event, "id"),)
    is_dismissed = name(event) == "pull_request_review" and entity(event, "state") == "dismissed"
    return is_dismissed, _recency(event), not is_first, bool(entity(event, "merged"))


def _progress(event: Document) -> tuple[Any, ...]:
    if not isinstance(steps := entity(event, "steps") or [], list):
        raise Invalid("steps must be an array")
    return (
        entity(event, "run_attempt"),
        STAGES.get(str(entity(event, "status"))),
        sum(STAGES.get(str(at(step, "status")), 0) for step in steps),
        # A job is queued again once its deployment is approved.
        times.nanoseconds(at(event, "body", "deployment", "updated_at")),
    )


def _recency(event: Document) -> float | None:
    """An entity with an `updated_at` is not left to the delivery id. An alert that has none yet has not changed."""
    return inf if entity(event, "updated_at") else triggered_at(event)


def _follows(later: Document, earlier: Document) -> bool:
    if not isinstance(changes := later["body"].get("changes"), dict):
        return False
    before = {key: change["from"] for key, change in changes.items() if isinstance(change, dict) and "from" in change}
    return bool(before) and all(entity(earlier, key) == value for key, value in before.items())


TIES = Ties(
    [
        "the run or job that got further",
        "a dismissed review",
        "the later delivery id, if the entity has no updated_at",
        "any but created or opened",
        "a merged pull request",
        "the edit whose changes describe the other",
    ],
    _rank,
    _follows,
)
