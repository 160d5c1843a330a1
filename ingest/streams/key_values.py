"""Finds the values of a stream's `keys` in an event."""

from collections.abc import Mapping, Sequence
from typing import Any

from ingest.streams import broker, conversions, documents
from ingest.streams.config.keys import Key
from ingest.streams.config.policy import Policy
from ingest.values import trace_context
from ingest.values.errors import Invalid
from ingest.values.trace_context import TraceContext

_IN_BODY = b'"traceparent"'


def without_body(headers: Mapping[str, str]) -> dict[str, Any]:
    """The document of an event whose body cannot be read."""
    return {"body": {}, "headers": dict(headers)} | (broker.roots(headers) if broker.POSITION in headers else {})


def trace_of(body: bytes, headers: Mapping[str, str]) -> TraceContext | None:
    """Of a stored event. Its body is parsed only if it may name a trace."""
    parsed = documents.of_dead_letter(body, {})["body"] if _IN_BODY in body else None
    return next(iter(trace_context.find(parsed, headers)), None)


def find(policy: Policy, document: dict[str, Any], traces: Sequence[TraceContext]) -> list[tuple[Key, str]]:
    """A value that is no id is left out. A key never makes an event invalid."""
    found = [(policy.trace_key, id) for id in {one.trace_id for one in traces}] if traces else []
    for key in policy.indexed_keys.values():
        try:
            if type(value := key.place.find(document)) is list:
                found += [(key, text) for text in _identifiers(value)] if value else []
            elif value is not None:
                found.append((key, conversions.identifier(value)))
        except Invalid:
            continue
    return found


def _identifiers(values: list[Any]) -> set[str]:
    found, left = set(), list(values)
    while left:
        if type(value := left.pop()) is list:
            left += value
            continue
        try:
            found.add(conversions.identifier(value))
        except Invalid:
            continue
    return found
