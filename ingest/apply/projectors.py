"""The built-in projectors, and the calling of a user's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ingest.ordering.facts import Failure, KeyPath
from ingest.values import exact_json
from ingest.values.errors import Invalid
from ingest.values.tracebacks import describe, message, trace
from ingest.values.versions import Version


@dataclass(frozen=True, slots=True)
class ProjectorEvent:
    """The `event` of `project(state, event)`."""

    id: str
    type: str
    aggregate_id: str
    version: Version | None
    occurred_at: datetime | None
    deleted: bool
    data: Any


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    merged = target if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def overlay(target: Any, patch: Any) -> Any:
    """By top-level key, and a null stays: to a sender it is a value."""
    return target | patch if isinstance(target, dict) and isinstance(patch, dict) else patch


def merged_paths(patch: Any, at: KeyPath = ()) -> Iterator[KeyPath]:
    """The places that `merge_patch` sets. An empty object only makes sure that there is an object."""
    if not isinstance(patch, dict):
        yield at
    elif not patch and at:
        yield (*at, None)
    else:
        for key, value in patch.items():
            yield from merged_paths(value, (*at, key))


def call(role: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a projector or an upcaster."""
    try:
        result = function(*arguments)
    except Invalid as error:
        raise Failure(message(error) or f"The {role} found the event invalid.", trace(error), final=True) from None
    except (Exception, SystemExit) as error:
        raise Failure(describe(error), trace(error)) from None
    if result is None:
        raise Failure(f"The {role} returned None. It must return its result.")
    return result


def encode(state: Any) -> bytes:
    try:
        return _encode(state)
    except (TypeError, ValueError, RecursionError, Invalid) as error:
        raise Failure(f"The new state cannot be stored as JSON: {message(error)}") from None


def _encode(state: Any) -> bytes:
    try:
        raw = exact_json.dumps(state)
    except UnicodeEncodeError:
        raw = b"null"
    # A null may be a NaN in disguise.
    if b"null" in raw or b"\\u0000" in raw:
        raw = exact_json.dumps(exact_json.storable(state))
    exact_json.check_depth(state, raw)
    return raw
