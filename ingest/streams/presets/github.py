"""GitHub. An event's version is its entity's `updated_at`, in whole seconds."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

from ingest.streams.config import masks
from ingest.streams.presets import BodySignature, Derived, Document, Preset, Ties, at, joined
from ingest.values.errors import Invalid

_SELF_NAMED = (
    *("check_run", "check_suite", "deployment", "deployment_status", "discussion", "installation", "label"),
    *("milestone", "projects_v2", "projects_v2_item", "pull_request", "release", "repository", "team"),
    *("workflow_job", "workflow_run"),
)
# These comments are numbered apart from those of issues.
_OTHER_COMMENTS = ("commit_comment", "discussion_comment", "pull_request_review_comment")
# For each X-GitHub-Event: what its aggregate ids start with, and the key of its entity.
_ENTITIES = {
    "issues": ("issue", "issue"),
    "issue_comment": ("comment", "comment"),
    "pull_request_review": ("review", "review"),
    **{name: (name, "comment") for name in _OTHER_COMMENTS},
    **{name: (name, name) for name in _SELF_NAMED},
}
_KEYS = sorted({key for _, key in _ENTITIES.values()})
_STAGES = {"queued": 1, "waiting": 1, "in_progress": 2, "completed": 3}
_NAME = 'headers."x-github-event"'


def _name(event: Document) -> str:
    return str(event["headers"].get("x-github-event", ""))


def _entity(event: Document, *path: str) -> Any:
    return at(event, "body", _ENTITIES[name][1], *path) if (name := _name(event)) in _ENTITIES else None


def _aggregate(event: Document) -> str | None:
    return joined(_ENTITIES[name][0], _entity(event, "id")) if (name := _name(event)) in _ENTITIES else None


def _type(event: Document) -> str:
    if not _name(event):
        raise Invalid("the request has no X-GitHub-Event header")
    return joined(_name(event), event["body"].get("action"), by=".") or _name(event)


def _stage(event: Document) -> int | None:
    return _STAGES.get(str(_entity(event, "status")))


def _version(event: Document) -> Any:
    # A job has no `updated_at`, and passes each stage once. The stage stands in for a time.
    return _stage(event) if _name(event) == "workflow_job" else _entity(event, "updated_at")


def _rank(event: Document) -> tuple[Any, ...]:
    """Open and closed have no rank, since what is closed can reopen."""
    is_first = event["body"].get("action") in ("created", "opened")
    if _name(event) not in ("workflow_run", "workflow_job"):
        return not is_first, bool(_entity(event, "merged"))
    if not isinstance(steps := _entity(event, "steps") or [], list):
        raise Invalid("steps must be an array")
    progress = sum(_STAGES.get(str(at(step, "status")), 0) for step in steps)
    return _entity(event, "run_attempt"), _stage(event), progress


def _unwrap(body: bytes, headers: Mapping[str, str]) -> bytes:
    """Told by the bytes, so that an admin's edit of a form may be plain JSON."""
    if not body.startswith(b"payload="):
        return body
    return unquote_to_bytes(body.removeprefix(b"payload=").partition(b"&")[0].replace(b"+", b" "))


def _mirrors(path: masks.MaskPath) -> Iterator[masks.MaskPath]:
    for key in _KEYS:
        yield from (("body", "changes", *rest) for rest in masks.below([path], ("body", key)))


def _of_entities(*names: str) -> list[str]:
    return [_NAME, *(f"body.{key}.{name}" for key in _KEYS for name in names)]


PRESET = Preset(
    title="GitHub",
    signature=BodySignature("X-Hub-Signature-256", prefix="sha256="),
    defaults={
        "ordering": "latest",
        "version_type": "time",
        "why": "GitHub sends whole entities, in any order and with no counter, so the newest one is the state.",
    },
    fields={
        "id": 'headers."x-github-delivery"',
        "aggregate_id": Derived("entity/id, by X-GitHub-Event", _aggregate, _of_entities("id")),
        "version": Derived(
            "the entity's updated_at (a workflow job's stage)", _version, _of_entities("updated_at", "status")
        ),
        "type": Derived("X-GitHub-Event.action", _type, [_NAME, "body.action"]),
        "occurred_at": Derived(
            "the entity's updated_at", lambda event: _entity(event, "updated_at"), _of_entities("updated_at")
        ),
        "deleted": Derived(
            "an entity's action deleted",
            lambda event: event["body"].get("action") == "deleted" and bool(_entity(event)),
            [_NAME, "body.action"],
        ),
        "data": Derived(
            "the entity, else the body",
            lambda event: _entity(event) or event["body"],
            ["body", *(f"body.{key}" for key in _KEYS)],
            is_plain=True,
        ),
    },
    ties=Ties(["any but created or opened", "a merged pull request", "the workflow that got further"], _rank),
    headers=["x-github-*"],
    mirrors=_mirrors,
    unwrap=_unwrap,
    retries=False,
    setup=[
        "In the repository's or organization's Settings, open Webhooks, then Add webhook.",
        "Enter this stream's URL as the Payload URL, and its secret as the Secret. Either content type works.",
    ],
    recovery=(
        "GitHub never retries. Within three days, open the webhook's Recent Deliveries and redeliver those that "
        "failed, or do so through its REST API."
    ),
    example={
        "headers": {"x-github-event": "issues"},
        "body": {"action": "opened", "issue": {"id": 1, "title": "Example", "updated_at": "2025-01-01T00:00:00Z"}},
    },
)
