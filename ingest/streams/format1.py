"""How format 1 read what is now read differently. Stored ids, fingerprints and erasures were made by these rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ingest.streams import presets
from ingest.streams.config import masks
from ingest.streams.expressions import Expression
from ingest.streams.presets import Derived, Document, Preset, at, joined

# The place of `epoch` where `fields` named none.
EPOCH = "body.epoch"

_GITHUB_ENTITIES = {
    "issues": ("issue", "issue"),
    "issue_comment": ("comment", "comment"),
    "pull_request_review": ("review", "review"),
    **{name: (name, "comment") for name in ("commit_comment", "discussion_comment", "pull_request_review_comment")},
    **{
        name: (name, name)
        for name in (
            *("check_run", "check_suite", "deployment", "deployment_status", "discussion", "installation", "label"),
            *("milestone", "projects_v2", "projects_v2_item", "pull_request", "release", "repository", "team"),
            *("workflow_job", "workflow_run"),
        )
    },
}
_JOB_STAGES = {"queued": 1, "waiting": 1, "in_progress": 2, "completed": 3}


def _text(event: Document, *path: str) -> str:
    return str(at(event, *path) or "")


def _stripe_aggregate(event: Document) -> str | None:
    if _text(event, "body", "type") == "invoice.upcoming":
        return None
    account = [account] if (account := event["body"].get("account")) else []
    return joined(*account, *(at(event, "body", "data", "object", key) for key in ("object", "id")))


def _github_name(event: Document) -> str:
    return _text(event, "headers", "x-github-event")


def _github_entity(event: Document, *path: str) -> Any:
    known = _GITHUB_ENTITIES.get(_github_name(event))
    return known and at(event, "body", known[1], *path)


def _github_aggregate(event: Document) -> str | None:
    known = _GITHUB_ENTITIES.get(_github_name(event))
    return joined(known[0], _github_entity(event, "id")) if known else None


def _github_version(event: Document) -> Any:
    if _github_name(event) == "workflow_job":
        return _JOB_STAGES.get(str(_github_entity(event, "status")))
    return _github_entity(event, "updated_at")


def _topic(event: Document) -> str:
    return _text(event, "headers", "x-shopify-topic")


_FIELDS: dict[str, dict[str, Any]] = {
    "stripe": {
        "id": "body.id",
        "aggregate_id": _stripe_aggregate,
        "version": "body.created",
        "occurred_at": "body.created",
        "deleted": lambda event: _text(event, "body", "type").endswith(".deleted"),
        "schema_version": "body.api_version",
        "data": "body.data.object || body",
    },
    "github": {
        "id": 'headers."x-github-delivery"',
        "aggregate_id": _github_aggregate,
        "version": _github_version,
        "type": lambda event: joined(_github_name(event), event["body"].get("action"), by=".") or _github_name(event),
        "occurred_at": lambda event: _github_entity(event, "updated_at"),
        "deleted": lambda event: event["body"].get("action") == "deleted" and bool(_github_entity(event)),
        "data": lambda event: _github_entity(event) or event["body"],
    },
    "shopify": {
        "id": 'headers."x-shopify-webhook-id"',
        "aggregate_id": lambda event: joined(_topic(event).partition("/")[0], event["body"].get("id")),
        "version": lambda event: event["headers"].get("x-shopify-triggered-at"),
        "type": 'headers."x-shopify-topic"',
        "occurred_at": 'headers."x-shopify-triggered-at"',
        "deleted": lambda event: _topic(event).endswith("/delete"),
        "schema_version": 'headers."x-shopify-api-version"',
        "data": "body",
    },
    "paddle": {
        "id": "body.event_id",
        "aggregate_id": lambda event: joined(
            _text(event, "body", "event_type").partition(".")[0], at(event, "body", "data", "id")
        ),
        "version": "body.occurred_at",
        "type": "body.event_type",
        "occurred_at": "body.occurred_at",
        "deleted": lambda event: _text(event, "body", "event_type").endswith(".deleted"),
        "data": "body.data",
    },
}
# The places that the functions above read for any field but `data`.
_READS = {
    "stripe": ["body.type", "body.account", "body.data.object.object", "body.data.object.id"],
    "github": [
        *('headers."x-github-event"', "body.action", "body.workflow_job.status"),
        *(f"body.{key}.{name}" for _, key in _GITHUB_ENTITIES.values() for name in ("id", "updated_at")),
    ],
    "shopify": ['headers."x-shopify-topic"', 'headers."x-shopify-triggered-at"', "body.id"],
    "paddle": ["body.event_type", "body.data.id"],
}
_VOLATILE = {"stripe": ["pending_webhooks"], "paddle": ["notification_id"]}


def preset(today: Preset) -> Preset | None:
    """None unless it is a built-in one that has changed, or a user's own that takes fields from such a one."""
    for name, fields in _FIELDS.items():
        built_in = presets.find(name)
        own = {key: place for key, place in today.fields.items() if place != built_in.fields.get(key)}
        if any(isinstance(place, Derived) for key, place in today.fields.items() if key not in own):
            former = {
                key: Derived(built_in.places[key].text, place, _READS[name]) if callable(place) else place
                for key, place in fields.items()
            }
            volatile = _VOLATILE.get(name, ()) if today.volatile == built_in.volatile else today.volatile
            return replace(today, fields=former | own, volatile=volatile)
    return None


def where_masked(
    today: Mapping[str, Expression | Derived], former: Preset, paths: Sequence[masks.MaskPath]
) -> dict[str, Derived]:
    """Fallbacks for a preset's fields, by which an event keeps format 1's reading if today's would show a masked value.

    Presets now read more places, and a mask may cover one of them. Empty if none does.
    """
    shown = {
        name: place
        for name, place in today.items()
        if name != "data" and isinstance(place, Derived) and name in former.places
    }
    covered = [one for one in shown.values() if any(masks.overlaps(mask, at) for mask in paths for at in one.reads)]

    def find(name: str, event: Document) -> Any:
        masked = masks.cut(event, list(paths), None)
        would_show = any(place.find(event) != place.find(masked) for place in covered)
        return (former.places if would_show else shown)[name].find(event)

    return {name: place.found_by(partial(find, name)) for name, place in shown.items()} if covered else {}
