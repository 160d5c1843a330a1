"""Events that Inorder asked a producer for. They need no signature, and otherwise meet the rules of any request."""

from collections.abc import Mapping

from django.utils import timezone

from ingest.inbox.accept import Receipt, receipt, store
from ingest.inbox.reader import read_request
from ingest.inbox.writer import Arrival
from ingest.sources import bodies
from ingest.streams import Policy
from ingest.values.lifecycle import Came


def read(policy: Policy, body: bytes, headers: Mapping[str, str]) -> list[Arrival]:
    """Needs no database. An answer with no body holds no event. Raises `bodies.TooLarge`."""
    bodies.check_size(len(body))
    return read_events(policy, bodies.events_of(policy, body, headers) if body.strip() else [], headers)


def read_events(policy: Policy, events: list[bytes], headers: Mapping[str, str]) -> list[Arrival]:
    """For events that are apart already, such as those of a page of a sender's list."""
    arrivals = read_request(policy, events, headers, timezone.now())
    for arrival in arrivals:
        # They are no sign that the producer still sends.
        arrival.came, arrival.source = Came.FETCHED, ""
    return arrivals


def store_arrivals(policy: Policy, arrivals: list[Arrival]) -> Receipt:
    store(policy, arrivals)
    return receipt(arrivals)
