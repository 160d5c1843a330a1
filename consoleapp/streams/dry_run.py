"""What intake would read from a payload. Nothing is stored."""

from typing import NamedTuple

from django.utils import timezone

from consoleapp.streams.dead_on_arrival import USUAL_PLACE
from consoleapp.ui import payloads
from ingest.inbox.reader import read_message, read_request
from ingest.sources.bodies import TooLarge, events_of
from ingest.sources.http import handshakes
from ingest.streams import Policy, documents, reading
from ingest.values import exact_json
from ingest.values.errors import Invalid

LONGEST = 256 * 1024


class Field(NamedTuple):
    name: str
    # Empty if nothing could be read.
    value: str
    place: str


class Result(NamedTuple):
    error: str
    fields: list[Field] = []
    data: payloads.Excerpt | None = None
    events: int = 1
    # What is answered, if it is a handshake.
    answer: str | None = None


def attempt(policy: Policy, payload: str, header_lines: str) -> Result:
    if len(raw := payload.encode()) > LONGEST:
        return Result(f"this form takes at most {LONGEST // 1024} KiB")
    try:
        given = _headers(header_lines)
        if policy.dead_on_arrival:
            return _as_dead_letter(policy, raw, given)
        if answered := _as_handshake(policy, raw, given):
            return answered
        arrivals = read_request(policy, events_of(policy, raw, given), given, now := timezone.now())
    except (TooLarge, Invalid) as error:
        return Result(str(error))
    if not arrivals:
        return Result("it holds no event")
    first = arrivals[0]
    found, headers = first.event, exact_json.loads(first.headers)
    if first.is_discarded:
        return Result(f"{found.error}, so the request is kept as discarded", events=len(arrivals))
    if documents.UNOPENED in headers:
        return Result(found.error, events=len(arrivals))
    try:
        document = reading.content(policy, first.body, headers) | {"received_at": now.isoformat()}
        data = exact_json.dumps(reading.data_of(policy, document))
        places = {name: _place(policy, name, document) for name in policy.fields.places}
    except Invalid as error:
        return Result(found.error or str(error), events=len(arrivals))
    fields = [
        Field(name, "" if (value := getattr(found, name)) in ("", None) else _shown(value), places[name])
        for name in ("id", "aggregate_id", "version", "type", "occurred_at", "deleted", "epoch")
    ]
    return Result(found.error, fields, payloads.excerpt(data[: payloads.SHOWN_BYTES + 1]), len(arrivals))


def _as_handshake(policy: Policy, body: bytes, given: dict[str, str]) -> Result | None:
    if policy.handshake is None or policy.handshake.token or len(body) > handshakes.MOST_BYTES:
        return None
    if not policy.handshake.is_asked(request := handshakes.document(body, given, "")):
        return None
    if (answer := policy.handshake.answer_to(request)) is None:
        return Result(f"it is a handshake, but has no short text at {policy.handshake.answer}", events=0)
    return Result("", events=0, answer=answer.decode())


def _as_dead_letter(policy: Policy, body: bytes, given: dict[str, str]) -> Result:
    arrival = read_message(policy, body, given, None, timezone.now())
    headers, event = exact_json.loads(arrival.headers), arrival.event
    death = arrival.death._asdict() if arrival.death else {}
    own, document = policy.fields.of_death, reading.content(policy, body, headers)
    fields = [
        Field(name, exact_json.shorten(str(value or ""), 500), own[name].text if name in own else USUAL_PLACE)
        for name, value in death.items()
    ]
    for name in ("aggregate_id", "version", "type"):
        value = getattr(event, name)
        fields.append(Field(name, "" if value is None else _shown(value), _place(policy, name, document)))
    return Result(event.error, fields, payloads.excerpt(body))


def _headers(lines: str) -> dict[str, str]:
    found = {}
    for line in filter(str.strip, lines.splitlines()):
        # The colon that begins `:key` or `:offset` is part of the name.
        name, colon, value = line.strip()[1:].partition(":")
        name = line.strip()[0] + name
        if not colon:
            raise Invalid(f"the header {exact_json.quote(line)} must be written as Name: value")
        found[name.strip().lower()] = value.strip()
    return found


def _place(policy: Policy, name: str, document: dict[str, object]) -> str:
    used = next((place for place in policy.fields.places[name] if place.find(document) is not None), None)
    if not policy.fields.places[name]:
        return "Not read, unless fields names it"
    return used.text if used else f"Nothing at {policy.fields.describe(name)}"


def _shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
