"""Finds an event's entity, with its id and version."""

from math import inf
from typing import Any
from uuid import UUID

from ingest.streams.presets import Document, at, joined, lookup
from ingest.streams.presets.github.events import ENTITY_EVENTS, KINDS, Kind
from ingest.values import times

FIRST_ACTIONS = ("created", "opened", "create", "checks_requested")
STAGES = {**dict.fromkeys(("requested", "pending", "queued", "waiting"), 1), "in_progress": 2, "completed": 3}
# A UUID counts tenths of a microsecond from 1582.
_UUID_TIME_IN_1970 = 0x01B21DD213814000


def name(event: Document) -> str:
    return str(event["headers"].get("x-github-event", ""))


def action(event: Document) -> Any:
    return event["body"].get("action")


def kind_of(event: Document) -> Kind | None:
    return KINDS.get(f"{name(event)}.{action(event)}") or KINDS.get(name(event))


def entity(event: Document, *path: str) -> Any:
    if not (kind := kind_of(event)):
        return None
    return at(event["body"], kind.key, *path) if kind.key else at(event["body"], *path)


def data(event: Document) -> Any:
    return (name(event) in ENTITY_EVENTS and entity(event)) or event["body"]


def aggregate(event: Document) -> str | None:
    kind = kind_of(event)
    return joined(kind.prefix, *(lookup(event["body"], path) for path in kind.ids)) if kind else None


def is_ending(event: Document) -> bool:
    kind = kind_of(event)
    return bool(kind and action(event) in kind.endings and entity(event))


def triggered_at(event: Document) -> int | None:
    """The time in a delivery id, in nanoseconds. GitHub's ids are version 1 UUIDs, but it does not promise that."""
    try:
        id = UUID(event["headers"].get("x-github-delivery", ""))
    except ValueError:
        return None
    return (id.time - _UUID_TIME_IN_1970) * 100 if id.version == 1 else None


def time(event: Document) -> Any:
    if not (kind := kind_of(event)) or action(event) in kind.notifications:
        return None
    if kind.is_recurring:
        return None if (instant := triggered_at(event)) is None else times.to_text(instant)
    found = [value for path in kind.times if (value := lookup(event["body"], path)) is not None]
    # One that cannot be read is chosen, so that the event is invalid and says why.
    return max(found, key=lambda value: inf if (known := times.nanoseconds(value)) is None else known, default=None)


def version(event: Document) -> Any:
    if (found := time(event)) is not None:
        return found
    if not (kind := kind_of(event)) or not kind.is_staged or action(event) in kind.notifications:
        return None
    if name(event) in ("check_run", "workflow_job"):
        return STAGES.get(str(entity(event, "status")))
    return 3 if is_ending(event) else 1 if action(event) in FIRST_ACTIONS else 2
