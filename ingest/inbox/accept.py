"""Stores a batch of events, each once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TypeVar

from django.db import connection, transaction
from django.utils import timezone

from ingest.inbox import dead_on_arrival, entries, format1, former_rules, spans, writer
from ingest.inbox.reader import read_request
from ingest.inbox.writer import Arrival, Claim
from ingest.models import Payload
from ingest.store import erased, wake
from ingest.streams import Policy, reading
from ingest.tracing.spans import tracer
from ingest.values.lifecycle import Came, Reason

MAX_ERRORS_SHOWN = 100
# For so few events, latency matters more than what a wake-up costs.
_TRICKLE = 2
_Item = TypeVar("_Item")


@dataclass
class Receipt:
    accepted: int = 0
    duplicates: int = 0
    invalid: int = 0
    errors: list[dict[str, object]] = field(default_factory=list)


def accept(policy: Policy, bodies: Sequence[bytes], headers: Mapping[str, str] | None = None) -> Receipt:
    """Store the events of one request. When this returns outside a transaction, they are committed."""
    arrivals = read_request(policy, bodies, headers or {}, timezone.now())
    store(policy, arrivals)
    return receipt(arrivals)


def store(policy: Policy, arrivals: list[Arrival]) -> None:
    store_without_waking([(policy, arrivals)])
    transaction.on_commit(lambda: wake_workers(policy.name, arrivals), robust=True)


def store_without_waking(requests: Iterable[tuple[Policy, list[Arrival]]]) -> None:
    """Of streams of one `writer.kind`. Afterwards each arrival knows whether it was new, or which event it repeats."""
    with ExitStack() as stack:
        streams = _by_stream(requests)
        if active := tracer():
            for policy, arrivals in streams:
                stack.enter_context(spans.traced(active, policy, arrivals))
        # On its own, each statement is a transaction. In a caller's, a failure must leave that usable.
        if connection.in_atomic_block:
            stack.enter_context(transaction.atomic())
        _claim_all([claim for policy, own in streams for claim in _first_claims(policy, _to_store(policy, own))])


def wake_workers(stream: str, committed: list[Arrival]) -> None:
    """The arrivals may be of several streams. Workers look at `stream` first."""
    if any(one.is_new and not one.reason for one in committed):
        if len(committed) <= _TRICKLE:
            wake.now(wake.APPLY, stream)
        else:
            wake.soon(stream)


def _by_stream(parts: Iterable[tuple[Policy, list[_Item]]]) -> Iterable[tuple[Policy, list[_Item]]]:
    streams: dict[str, tuple[Policy, list[_Item]]] = {}
    for policy, items in parts:
        streams.setdefault(policy.name, (policy, []))[1].extend(items)
    return streams.values()


def _to_store(policy: Policy, arrivals: list[Arrival]) -> list[Arrival]:
    format1.follow_erasures(policy, arrivals)
    if policy.dead_on_arrival:
        arrivals = dead_on_arrival.without_returns(policy, arrivals)
        dead_on_arrival.tell_second_deaths(policy, arrivals)
    return arrivals


def _claim_all(claims: list[Claim]) -> None:
    now = timezone.now()
    while claims:
        again: list[Claim] = []
        if (lost := writer.write(claims, now)) is None:
            for policy, unstored in _by_stream((claim.policy, [claim.arrival]) for claim in claims):
                mark_erased(policy, unstored)
                again += _first_claims(policy, unstored)
        else:
            for policy, own in _by_stream((claim.policy, [(claim, theirs)]) for claim, theirs in lost):
                again += _second_claims(policy, own)
        claims = again


def _first_claims(policy: Policy, arrivals: list[Arrival]) -> list[Claim]:
    return [Claim(policy, one, _variant(one), fingerprint_of(one)) for one in arrivals]


def _second_claims(policy: Policy, lost: list[tuple[Claim, bytes]]) -> Iterator[Claim]:
    """A conflict claims its content in place of its id. A repeat comes again with its original's fingerprint."""
    contested = [
        claim.arrival for claim, theirs in lost if not claim.variant and not repeats(policy, claim.arrival, theirs)
    ]
    conflicts = set(map(id, still_different(policy, contested)))
    for claim, owners_fingerprint in lost:
        if id(claim.arrival) in conflicts:
            yield claim._replace(variant=content_key(claim.arrival).variant)
        else:
            yield claim._replace(fingerprint=owners_fingerprint)


def mark_erased(policy: Policy, arrivals: list[Arrival]) -> None:
    gone = erased.among(policy.name, {one.event.aggregate_id for one in arrivals})
    for one in arrivals:
        one.is_erased = one.event.aggregate_id in gone
    # The rest of such a request may be about the erased aggregate.
    requests = {one.request for one in arrivals if one.is_erased}
    for one in arrivals:
        if one.trimmed_headers and one.request in requests:
            one.headers = one.trimmed_headers


def repeats(policy: Policy, arrival: Arrival, owners_fingerprint: bytes) -> bool:
    """Whether it repeats the event that has its key."""
    # An erased one cannot be compared. A preset's sender never reuses an id, though a preset may name aggregates anew.
    is_taken_on_trust = bool(policy.preset) and not owners_fingerprint
    return is_taken_on_trust or owners_fingerprint in (arrival.event.fingerprint, fingerprint_of(arrival))


def fingerprint_of(arrival: Arrival) -> bytes:
    """As the inbox holds it."""
    return b"" if arrival.is_erased else arrival.event.fingerprint or b""


def key_of(arrival: Arrival) -> entries.Key:
    return entries.Key(arrival.event.id, _variant(arrival))


def _variant(arrival: Arrival) -> bytes:
    """An invalid event claims its bytes and not its id, so that a corrected resend works."""
    return b"" if arrival.event.fingerprint and not arrival.death else content_key(arrival).variant


def content_key(arrival: Arrival) -> entries.Key:
    """What an event claims when it cannot have its id to itself."""
    event = arrival.event
    if arrival.is_erased:
        return entries.Key(event.id, entries.ERASED_VARIANT)
    if arrival.death:
        return entries.Key(event.id, arrival.marks)
    return entries.Key(event.id, event.fingerprint or reading.digest(arrival.marks + arrival.body))


def still_different(policy: Policy, contested: list[Arrival]) -> list[Arrival]:
    """A stored fingerprint may date from other `fields`. A plain repeat must not become a conflict for that."""
    if not contested:
        return []
    originals = Payload.objects.filter(pk__in={arrival.pk for arrival in contested})
    if policy.catch_up:
        # A sender's list may render an event under another API version than its webhook, whichever came first.
        sent = {pk for pk, came in originals.values_list("pk", "event__came") if came != Came.FETCHED}
        contested = [arrival for arrival in contested if arrival.came != Came.FETCHED and arrival.pk in sent]
    today = {
        pk: reading.read(policy, bytes(body), headers, received_at).fingerprint
        for pk, body, headers, received_at in originals.values_list("pk", "body", "headers", "event__received_at")
    }
    different = [arrival for arrival in contested if today.get(arrival.pk) != arrival.event.fingerprint]
    return former_rules.without_repeats(policy, format1.without_repeats(policy, different))


def receipt(arrivals: list[Arrival]) -> Receipt:
    told = Receipt()
    for index, one in enumerate(arrivals):
        if one.is_discarded:
            continue
        if one.reason == Reason.VALIDATION_FAILED:
            told.invalid += 1
            if told.invalid <= MAX_ERRORS_SHOWN:
                told.errors.append({"index": index, "id": one.event.id or None, "error": one.event.error})
        elif one.is_new:
            told.accepted += 1
        else:
            told.duplicates += 1
    return told
