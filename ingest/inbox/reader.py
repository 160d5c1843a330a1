"""Turns a request or a broker's message into arrivals. It needs no database."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import filterfalse

from ingest.inbox import dead_on_arrival
from ingest.inbox.writer import Arrival
from ingest.streams import Policy, broker, documents, envelopes, reading
from ingest.streams import headers as header_rules
from ingest.values import exact_json, value_count
from ingest.values.exact_json import storable_text
from ingest.values.originals import Original


def read_message(
    policy: Policy, body: bytes, headers: Mapping[str, str], original: Original | None, now: datetime
) -> Arrival:
    """For a stream without `each`, such as one of dead letters."""
    [arrival] = events_of_message(policy, body, headers, original, now)
    return arrival


def events_of_message(
    policy: Policy, body: bytes, headers: Mapping[str, str], original: Original | None, now: datetime
) -> list[Arrival]:
    """Of a broker's message, live or from an export. `body` is its exact bytes. There is at least one."""
    # A key may be JSON too, and must stay as it is.
    headers = {
        name: value if name[:1] == ":" else header_rules.without_packed_credentials(value)
        for name, value in headers.items()
    }
    arrivals = read_whole(policy, body, headers, now, is_export=True)
    first, position = arrivals[0], headers.get(broker.POSITION)
    if broker.REDELIVERED in headers and not first.death and first.event.id not in (position, f"{position}#0"):
        # Its id tells whether it is a repeat.
        rest = {name: value for name, value in headers.items() if name != broker.REDELIVERED}
        return events_of_message(policy, body, rest, original, now)
    for arrival in arrivals:
        arrival.original = original if policy.keeps_originals else None
    return arrivals


def read_whole(
    policy: Policy, body: bytes, headers: Mapping[str, str], now: datetime, is_export: bool
) -> list[Arrival]:
    """A request that is not split, and that cannot be refused for its size."""
    items = envelopes.open_one(policy, body, headers) if policy.opens_requests else [envelopes.Item(body, {})]
    return _read_items(policy, items, headers, now, is_export)


def read_request(policy: Policy, bodies: Sequence[bytes], headers: Mapping[str, str], now: datetime) -> list[Arrival]:
    """Raises `TooLarge` if `each` finds too much."""
    if policy.opens_requests:
        return _read_items(policy, envelopes.open_all(policy, bodies, headers), headers, now, is_export=False)
    return _read_events(policy, bodies, *_headers_of(policy, headers, len(bodies), is_export=False), now)


def _headers_of(
    policy: Policy, headers: Mapping[str, str], events: int, is_export: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """Those that an invalid event keeps, and those that are read."""
    kept = read = _headers_to_keep(policy, headers, single=events == 1)
    # A broker's headers are its producer's own: no proxy has added to them.
    is_http = not is_export and broker.OFFSET not in kept
    if is_http and (omitted := dict.fromkeys(filterfalse(policy.stored_headers.keeps_value_of, kept))):
        read = {name: value for name, value in kept.items() if name not in omitted}
        read[header_rules.OMITTED] = ",".join(omitted)
    return kept, read


def _read_events(
    policy: Policy, bodies: Sequence[bytes], kept: dict[str, str], read: dict[str, str], now: datetime
) -> list[Arrival]:
    if policy.dead_on_arrival:
        return [dead_on_arrival.read(policy, body, kept, read, now) for body in bodies]
    if any(documents.holds_too_much(policy, body, read) for body in bodies):
        if len(bodies) > 1:
            return [arrival for body in bodies for arrival in _read_events(policy, [body], kept, read, now)]
        # The mark is stored, so that no later reader parses it either.
        read = read | {documents.UNOPENED: value_count.TOO_MANY}
    stored = exact_json.dumps(read)
    arrivals = [Arrival(body, stored, reading.read(policy, body, read, now)) for body in bodies]
    if header_rules.OMITTED in read and (invalid := [one for one in arrivals if one.event.error]):
        # The fix may be to read a field from one of them.
        whole = exact_json.dumps(kept | read)
        for arrival in invalid:
            arrival.headers = whole
    if nameless := [one for one in arrivals if not one.event.id]:
        marks = _marks(policy, kept)
        for arrival in nameless:
            arrival.marks = marks
    return arrivals


def _read_items(
    policy: Policy, items: list[envelopes.Item], headers: Mapping[str, str], now: datetime, is_export: bool
) -> list[Arrival]:
    kept, read = _headers_of(policy, headers, len(items), is_export)
    arrivals = []
    for item in items:
        [arrival] = _read_events(policy, [item.body], kept | item.headers, read | item.headers, now)
        if arrival.event.error and documents.ENVELOPE in item.headers:
            extended = item.extended()
            arrival.headers = exact_json.dumps(kept | read | item.headers | extended)
            arrival.trimmed_headers = exact_json.dumps(kept | read | item.headers)
            # Equal items of different envelopes may turn out to be different events.
            place = b"%s%d" % (item.request, item.index_in_request)
            arrival.marks = reading.digest(arrival.marks + (exact_json.dumps(extended) if extended else place))
        arrival.request = item.request
        arrival.is_discarded = item.is_empty
        arrivals.append(arrival)
    return arrivals


def _marks(policy: Policy, headers: Mapping[str, str]) -> bytes:
    return reading.digest(
        exact_json.dumps(sorted(one for one in headers.items() if policy.stored_headers.identifies(one[0])))
    )


def _headers_to_keep(policy: Policy, headers: Mapping[str, str], single: bool) -> dict[str, str]:
    keeps, verify = policy.stored_headers.keeps, policy.verify
    return {
        storable_text(name): storable_text(value)
        for name, value in headers.items()
        if keeps(name)
        and (single or name not in header_rules.EVENT_ID_HEADERS)
        and not (verify and verify.is_revealed_by(value))
    }
