"""The steps that answer a request for `/in/<stream>`, for Django's view and Inorder's own web server alike."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from django.db import Error
from django.utils import timezone

from ingest.db import outages
from ingest.inbox.accept import receipt, store
from ingest.inbox.reader import read_request
from ingest.inbox.writer import Arrival
from ingest.sources import bodies
from ingest.sources.http import handshakes, refusals
from ingest.sources.http.uploads import Crowded, Incomplete
from ingest.store import counts
from ingest.streams import Policy, configuration, signed_urls
from ingest.streams.config.handshake import LONGEST_ANSWER, Handshake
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

    def __init__(self, stream: str, headers: Mapping[str, str], target: str = "") -> None:
        """`target` is the path and query as they were sent."""
        self._stream, self._headers, self._target = stream, headers, target
        self._policy = configuration().streams.get(stream.removesuffix("/"))

    def answer_other_method(self, method: str) -> Answer:
        sender = self._policy.sender if self._policy and method == "OPTIONS" else None
        if sender and (consent := sender.handshake(self._headers)):
            return Answer(200, {"Allow": "POST", **consent})
        if method == "GET" and self._policy and (handshake := self._policy.handshake):
            request = handshakes.document(b"", self._headers, self._target)
            if handshake.is_asked(request):
                if handshake.token and not handshake.has_the_token(request):
                    raise Unverified("The handshake's token is missing or wrong.")
                if not handshake.token and not handshake.unsigned:
                    self._check_headers(self._policy)(b"")
                return _answer_challenge(handshake, request)
        return problem(405, "method_not_allowed", "Send events with POST.", {"Allow": "POST"})

    def admit(self) -> "Admitted":
        """All that the headers can tell, so that a body which will be refused is not even read."""
        if self._policy is None:
            raise NoSuchStream("There is no stream of that name.")
        policy, announced = self._policy, int(self._headers.get("content-length") or 0)
        handshake = policy.handshake if policy.handshake and not policy.handshake.token else None
        try:
            check_signature = self._check_headers(policy)
        except Unverified as error:
            if not (handshake and handshake.unsigned and announced <= handshakes.MOST_BYTES):
                raise
            check_signature = partial(_refuse_body, str(error))
        else:
            # What bears a signature is an event, which a loose `when` must not swallow.
            if handshake and handshake.unsigned and policy.verify and policy.verify.signature:
                handshake = None
        bodies.check_size(announced)
        return Admitted(policy, self._headers, announced, check_signature, handshake, self._target)

    def _check_headers(self, policy: Policy) -> Callable[[bytes], None]:
        if policy.verify is None:
            source = policy.source.title if policy.source else "its source"
            raise Unverified(f"This stream reads from {source} alone. Give it verify to take HTTP too.")
        return policy.verify.check_headers({**self._headers, signed_urls.TARGET: self._target})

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
    # Set if this request may be one.
    handshake: Handshake | None
    target: str

    def take(self, body: bytes) -> Answer:
        """Every step, with a commit of its own."""
        if answer := self.verify(body):
            return answer
        self.check_backlog()
        store(self.policy, arrivals := self.read(body))
        return acknowledge(self.policy, arrivals)

    def verify(self, body: bytes) -> Answer | None:
        """Gives the answer to a handshake, after which no step remains."""
        bodies.check_size(len(body))
        if len(body) < self.announced:
            raise Incomplete
        if self.handshake and self.handshake.unsigned:
            if answer := self._answer_handshake(body):
                return answer
            self.check_signature(body)
            return None
        self.check_signature(body)
        return self._answer_handshake(body)

    def _answer_handshake(self, body: bytes) -> Answer | None:
        if self.handshake is None or len(body) > handshakes.MOST_BYTES:
            return None
        request = handshakes.document(body, self.headers, self.target)
        return _answer_challenge(self.handshake, request) if self.handshake.is_asked(request) else None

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


def _refuse_body(cause: str, body: bytes) -> None:
    raise Unverified(cause)


def _answer_challenge(handshake: Handshake, request: Mapping[str, Any]) -> Answer:
    if (text := handshake.answer_to(request)) is None:
        detail = f"The request is a handshake, but handshake.answer finds no text of up to {LONGEST_ANSWER} bytes."
        return problem(400, "bad_handshake", detail)
    return Answer(200, handshakes.HEADERS, text)


def acknowledge(policy: Policy, arrivals: list[Arrival]) -> Answer:
    if policy.sender and len(arrivals) == 1 and (reply := policy.sender.replies.get(arrivals[0].event.type)):
        content_type, text = reply
        return Answer(200, {"Content-Type": content_type}, text.encode())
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
