"""Events from the application's own code, which needs no HTTP and is trusted."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import islice

import msgspec
from django.utils.functional import Promise

from ingest.inbox.accept import Receipt, accept
from ingest.sources import bodies
from ingest.streams import configuration
from ingest.values import exact_json


def store(stream: str, events: object, headers: Mapping[str, str]) -> Receipt:
    """Bytes on their own are read as a request's body. In a list, each item is one event."""
    streams = configuration().streams
    if (policy := streams.get(stream)) is None:
        raise LookupError(f"There is no stream {stream!r}. Choose from {', '.join(streams)}.")
    headers = {name.lower(): value for name, value in headers.items()}
    if isinstance(events, bytes):
        bodies.check_size(len(events))
        return accept(policy, bodies.events_of(policy, events, headers), headers)
    several = events if isinstance(events, Iterable) and not isinstance(events, Mapping | str | Promise) else [events]
    pieces = [_body(event) for event in islice(several, bodies.MAX_EVENTS + 1)]
    if len(pieces) > bodies.MAX_EVENTS:
        raise bodies.TooLarge(f"One call may hold at most {bodies.MAX_EVENTS:,} events.")
    bodies.check_size(sum(map(len, pieces)))
    return accept(policy, pieces, headers)


def _body(event: object) -> bytes:
    if isinstance(event, Mapping):
        plain = msgspec.to_builtins(dict(event), builtin_types=[Decimal], enc_hook=_text)
        _check_numbers(plain)
        return exact_json.dumps(plain)
    if not isinstance(event, bytes):
        raise TypeError(f"An event is a dict, or JSON as bytes, and not {type(event).__name__}.")
    return event


def _text(value: object) -> str:
    """For what `mark_safe` and `gettext_lazy` give."""
    if not isinstance(value, str | Promise):
        raise TypeError(f"An event cannot hold a {type(value).__name__}.")
    # str() alone leaves a safe string as it is.
    return str.__str__(str(value))


def _check_numbers(value: object) -> None:
    """The encoder would turn a float's NaN or infinity into null."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _check_numbers(item)
    elif isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        raise ValueError(f"An event cannot hold {value}, which is not a JSON number.")
