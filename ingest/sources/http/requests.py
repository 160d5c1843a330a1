"""The steps that answer a request for `/in/<stream>`, for Django's view and the ASGI application alike."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from django.db import Error
from django.utils import timezone

from ingest.db import outages
from ingest.inbox.accept import read_request, receipt, store
from ingest.inbox.writer import Arrival
from ingest.sources import bodies
from ingest.sources.http import refusals
from ingest.sources.http.uploads import Crowded, Incomplete
from ingest.store import counts
from ingest.streams import Policy, configuration
from ingest.streams.signatures import Unverified
from ingest.values import exact_json, safe_errors
from ingest.values.lifecycle import State

logger = logging.getLogger(__name__)

RETRY_AFTER = {"Retry-After": "5"}
_JSON = {"Content-Type": "application/json"}


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes = b""


class NoSuchStream(Exception):
    pass


class Backlogged(Exception):
    pass


_OUTCOMES: dict[type[Exception], tuple[int, str]] = {
    Unverified: (401, "auth_failed"),
    NoSuchStream: (404, "destination_not_found"),
    Incomplete: (408, "incomplete"),
    bodies.TooLarge: (413, "too_large"),
    Backlogged: (429, "rate_limited"),
}
REFUSALS = tuple(_OUTCOMES)


class Request:
    """Its steps, and those of `Admitted`, raise `REFUSALS` for `refuse` to answer."""

    def __init__(self, stream: str, headers: Mapping[str, str]) -> None:
        self._stream, self._headers = stream, headers
        self._policy = configuration().streams.get(stream.removesuffix("/"))

    def answer_other_method(self, method: str) -> Answer:
        sender = self._policy.sender if self._policy and method == "OPTIONS" else None
        if sender and (consent := sender.handshake(self._headers)):
            return Answer(200, {"Allow": "POST", **consent})
        return problem(405, "method_not_allowed", "Send events with POST.", {"Allow": "POST"})

    def admit(self) -> "Admitted":
        """All that the headers can tell, so that a body which will be refused is not even read."""
        if self._policy is None:
            raise NoSuchStream("There is no stream of that name.")
        if self._policy.verify is None:
            source = self._policy.source.title if self._policy.source else "its source"
            raise Unverified(f"This stream reads from {source} alone. Give it verify to take HTTP too.")
        check_signature = self._policy.verify.check_headers(self._headers)
        bodies.check_size(announced := int(self._headers.get("content-length") or 0))
        return Admitted(self._policy, self._headers, announced, check_signature)

    def refuse(self, error: Exception) -> Answer:
        policy, (status, outcome) = self._policy, _OUTCOMES[type(error)]
        refusals.record(policy.name if policy else "", outcome, str(error), f"/in/{self._stream}")
        headers = RETRY_AFTER if isinstance(error, Backlogged) else {}
        if isinstance(error, Unverified) and policy and (verify := policy.verify):
            kind = "Signature" if verify.signature else verify.scheme.title()
            headers = {"WWW-Authenticate": f'{kind} realm="{policy.name}"'}
        return problem(status, outcome, str(error), headers)


class Admitted(NamedTuple):
    """`verify` and `read` need no database."""

    policy: Policy
    headers: Mapping[str, str]
    announced: int
    check_signature: Callable[[bytes], None]

    def take(self, body: bytes) -> Answer:
        """Every step, with a commit of its own."""
        self.verify(body)
        self.check_backlog()
        store(self.policy, arrivals := self.read(body))
        return acknowledge(arrivals)

    def verify(self, body: bytes) -> None:
        bodies.check_size(len(body))
        if len(body) < self.announced:
            raise Incomplete
        self.check_signature(body)

    def check_backlog(self) -> None:
        name, most = self.policy.name, self.policy.max_backlog
        if most and counts.totals(name)[name][State.PENDING] > most:
            raise Backlogged("More events are pending than max_backlog allows.")

    def read(self, body: bytes) -> list[Arrival]:
        events = bodies.events_of(self.policy, body, self.headers)
        arrivals = read_request(self.policy, events, self.headers, timezone.now())
        for arrival in arrivals:
            arrival.source = counts.HTTP
        return arrivals


def acknowledge(arrivals: list[Arrival]) -> Answer:
    return Answer(200, _JSON, exact_json.dumps(receipt(arrivals)))


def to_outage(error: Error) -> Answer:
    """Any other error is raised again."""
    if not outages.is_away(error):
        raise error
    outages.hang_up()
    return unavailable(safe_errors.describe(error))


def to_crowding(error: Crowded) -> Answer:
    logger.warning("A request was turned away. %s", error)
    return problem(503, "unavailable", f"{error} Send the request again.", RETRY_AFTER)


def unavailable(cause: str) -> Answer:
    logger.warning("PostgreSQL is away: %s", cause)
    return problem(503, "unavailable", "The database is away. Send the request again.", RETRY_AFTER)


def problem(status: int, outcome: str, detail: str, headers: dict[str, str] | None = None) -> Answer:
    return Answer(status, _JSON | (headers or {}), exact_json.dumps({"outcome": outcome, "detail": detail}))
