"""Letters that hold a whole request, which the stream's `each` or `format` may open by now.

The letter becomes the request's first event, and the others are stored as intake would have stored them. So no copy
of the request is left for an erasure to miss.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from ingest.deadletters import redrives
from ingest.inbox import accept
from ingest.inbox.reader import read_whole
from ingest.inbox.writer import Arrival
from ingest.keys import index
from ingest.models import Event, Payload
from ingest.store import stored_fields
from ingest.streams import Policy, configuration
from ingest.streams.documents import ENVELOPE, UNOPENED
from ingest.streams.headers import OMITTED
from ingest.streams.reading import Reading
from ingest.values import exact_json
from ingest.values.lifecycle import Came

_EMPTIED = "an edit made several events of this request, and only they are kept"


def redrive(events: list[Event], actor: str) -> None:
    policy = configuration().streams[events[0].stream]
    whole = set(_whole(policy, events))
    if plain := [event for event in events if event.pk not in whole]:
        redrives.redrive(plain, actor)
    for letter in events:
        if letter.pk in whole:
            first, *others = _open_stored(policy, letter)
            _become(policy, letter, first)
            redrives.redrive([letter], actor)
            store(policy, others, letter.came)


def first_events(policy: Policy, events: Sequence[Event]) -> dict[int, Reading]:
    """What a redrive would make of those that hold a whole request."""
    whole = set(_whole(policy, events))
    return {event.pk: _open_stored(policy, event)[0].event for event in events if event.pk in whole}


def is_whole(policy: Policy, letter: Event, headers: Mapping[str, str]) -> bool:
    """It may also date from before the stream had `each` or `format`."""
    return UNOPENED in headers or (policy.opens_requests and not letter.fingerprint and ENVELOPE not in headers)


def open(policy: Policy, body: bytes, headers: Mapping[str, str], received_at: datetime) -> list[Arrival]:
    """Never empty."""
    rest = {name: value for name, value in headers.items() if name != UNOPENED}
    is_http = rest.pop(OMITTED, None) is not None
    return read_whole(policy, body, rest, received_at, is_export=not is_http)


def store(policy: Policy, others: list[Arrival], came: Came) -> None:
    for arrival in others:
        # They are no sign that the producer still sends.
        arrival.came, arrival.source = came, ""
    if others:
        accept.store(policy, others)


def empty(letter: Event) -> None:
    """For one that an edit has made several events of. Erasing any but the first would not find it."""
    Payload.objects.filter(pk=letter.pk).update(body=b"", headers={UNOPENED: _EMPTIED}, original=None)
    Event.objects.filter(pk=letter.pk).update(size=0)


def _whole(policy: Policy, events: Sequence[Event]) -> list[int]:
    invalid = {event.pk: event for event in events if not event.fingerprint}
    stored = Payload.objects.filter(pk__in=invalid).values_list("pk", "headers")
    whole = [(pk, headers) for pk, headers in stored if is_whole(policy, invalid[pk], headers)]
    # A form that was read is stored as its object, so there is nothing left to open.
    is_read = {"content-type": "application/json"}.items()
    return [pk for pk, headers in whole if policy.each or UNOPENED in headers or not is_read <= headers.items()]


def _open_stored(policy: Policy, letter: Event) -> list[Arrival]:
    body, headers = Payload.objects.values_list("body", "headers").get(pk=letter.pk)
    return open(policy, bytes(body), headers, letter.received_at)


def _become(policy: Policy, letter: Event, first: Arrival) -> None:
    Payload.objects.filter(pk=letter.pk).update(body=first.body, headers=exact_json.loads(first.headers))
    letter.size = len(first.body)
    Event.objects.filter(pk=letter.pk).update(size=letter.size)
    if first.event.error:
        # A redrive takes the fields only of what is valid, and an erasure finds a letter by its aggregate.
        stored_fields.take_fields(letter, first.event)
        letter.external_id = first.event.id
        stored_fields.save_fields([letter])
    index.add(policy, letter.pk)
