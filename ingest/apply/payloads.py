"""The stored bytes of a batch's events."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from ingest.apply.claims import MAX_BYTES
from ingest.db import sql
from ingest.ordering.facts import Event, TieKey
from ingest.streams import Policy, broker, ranks, reading
from ingest.streams.headers import from_stored
from ingest.values import exact_json
from ingest.values.errors import Invalid

_PAYLOADS = "SELECT event_id, body, headers::text FROM ingest_payload WHERE event_id = ANY (%(ids)b::int8[])"


class Payloads:
    """What a batch is likely to need is fetched in one statement; anything else when it is asked for."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._tie_keys: dict[int, TieKey] = {}
        self._loaded: dict[int, tuple[bytes, str]] = {}
        self._page: dict[int, tuple[bytes, str]] = {}
        # Events of one request share their headers.
        self._headers: dict[str, dict[str, str]] = {}

    def prefetch(self, events: Iterable[Event]) -> None:
        """Replace what is held with as many of `events` as a batch has room for."""
        self.hold(_fetch_what_fits(events))

    def hold(self, payloads: dict[int, tuple[bytes, str]]) -> None:
        self._loaded, self._page = payloads, {}

    def prefetch_page(self, events: Iterable[Event]) -> None:
        """A page of one aggregate's history, which must not displace the rest of the batch."""
        self._page = _fetch_what_fits(event for event in events if event.pk not in self._loaded)

    def document(self, event: Event) -> dict[str, Any]:
        """A fresh `{body, headers}`, which a projector may change without harm."""
        return reading.content(self._policy, *self._payload(event.pk))

    def headers(self, event_pk: int) -> Mapping[str, str]:
        return self._payload(event_pk)[1]

    def _payload(self, pk: int) -> tuple[bytes, Mapping[str, str]]:
        body, headers = self._loaded.get(pk) or self._page.get(pk) or _fetch([pk])[pk]
        if headers not in self._headers:
            self._headers[headers] = from_stored(headers)
        return body, self._headers[headers]

    def tie_key(self, event: Event) -> TieKey:
        if not self._policy.has_ties:
            return TieKey([], b"")
        if event.pk not in self._tie_keys:
            try:
                self._tie_keys[event.pk] = self._tie_key(event)
            except Invalid:
                # Intake read it under an earlier policy. It ranks lowest.
                self._tie_keys[event.pk] = TieKey([], b"")
        return self._tie_keys[event.pk]

    def _tie_key(self, event: Event) -> TieKey:
        policy, document = self._policy, self.document(event)
        data = reading.digest(exact_json.canonical(reading.own_data(policy, self.document(event), ["id"])))
        compared = document if policy.preset_ties and policy.preset_ties.follows else {}
        id = broker.sortable_id(event.id, document["headers"])
        return TieKey(ranks.rank(policy, document), data, ranks.preset_rank(policy, document), compared, id)


def prefetch(wanted: Mapping[Payloads, Iterable[Event]]) -> None:
    """For several streams, which share the statement and the room."""
    fetched = _fetch_what_fits(chain.from_iterable(wanted.values()))
    for payloads in wanted:
        payloads.hold(fetched)


def _fetch_what_fits(events: Iterable[Event]) -> dict[int, tuple[bytes, str]]:
    room, wanted = 2 * MAX_BYTES, []
    for event in events:
        if (room := room - event.size) < 0:
            break
        wanted.append(event.pk)
    return _fetch(wanted)


def _fetch(pks: list[int]) -> dict[int, tuple[bytes, str]]:
    rows = sql.run(_PAYLOADS, {"ids": sql.Array("int8", pks)}) if pks else []
    return {pk: (body, headers) for pk, body, headers in rows}
