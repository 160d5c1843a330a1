"""One message of a file, and how a stream reads it."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from ingest.inbox.reader import events_of_message
from ingest.inbox.writer import Arrival
from ingest.sources.encoding import encode
from ingest.sources.files import credentials
from ingest.sources.files.positions import Positions
from ingest.sources.skimming import skim
from ingest.streams import Policy, broker
from ingest.streams.config.sources import Incoming
from ingest.values.originals import Original

UNREADABLE = "the export's envelope cannot be read"
# What reading an envelope raises when a value in it is not of the kind that its tool writes.
MALFORMED = (ValueError, TypeError, AttributeError, OverflowError, RecursionError)
_NOT_JSON = "this part of the file is not JSON, so no message can be taken out of it"


class Message(NamedTuple):
    line: int
    # As an event. Stored fingerprints were made from these two, so they must stay as they are.
    body: bytes
    headers: dict[str, str]
    # What the export shows to be wrong with it.
    problem: str = ""
    # Gives it as its broker's consumer would have. The argument says whether to open an SNS notification.
    as_consumed: Callable[[bool], Incoming] | None = None

    def events(self, policy: Policy, now: datetime, positions: Positions | None = None) -> list[Arrival]:
        """Without `positions`, a dead letter that has no id is new each time."""
        message, original = self._for(policy)
        body, headers, problem = message.body, message.headers, message.problem
        if policy.dead_on_arrival and positions and broker.POSITION not in headers:
            headers = headers | {broker.POSITION: positions.take(body, headers)}
        arrivals = events_of_message(policy, body, _with_problems(headers, problem), original, now)
        # A dead letter may have any body, so being valid does not show that it is no envelope.
        if all(one.event.error for one in arrivals) or (policy.dead_on_arrival and not original):
            text = body.decode(errors="surrogateescape")
            if (rest := credentials.without_credentials(text)) != text:
                headers = _with_problems(headers, problem, credentials.LEFT_OUT)
                arrivals = events_of_message(policy, encode(rest), headers, original, now)
        lacks_headers = not (headers or problem) and policy.reads_id_from_headers
        for arrival in arrivals:
            if arrival.event.error and lacks_headers and (sender := policy.sender):
                need = f"{sender.title} events need an export that kept their headers, and a plain file has none"
                arrival.event.error = f"{need}; {arrival.event.error}"
            # Reading a file again is no new death.
            arrival.may_have_died_again = False
        return arrivals

    def _for(self, policy: Policy) -> tuple["Message", Original | None]:
        # An SNS notification has been opened by now, which `each` may want to do itself.
        must_be_whole = not policy.opens_sns and (policy.dead_on_arrival or "sns-message-id" in self.headers)
        if self.as_consumed and (policy.keeps_originals or must_be_whole):
            try:
                body, headers, original = self.as_consumed(policy.opens_sns)
            except MALFORMED as error:
                return self._replace(problem=self.problem or f"{UNREADABLE}: {error}"), None
            if not must_be_whole:
                return self, original
            problem = self.problem or headers.get(broker.PROBLEM, "")
            return self._replace(body=body, headers=headers, problem=problem), original
        if policy.dead_on_arrival and not self.problem and not _is_json(self.body):
            return self._replace(problem=_NOT_JSON), None
        return self, None


def _with_problems(headers: dict[str, str], *problems: str) -> dict[str, str]:
    return headers | {broker.PROBLEM: "; ".join(filter(None, problems))} if any(problems) else headers


def _is_json(body: bytes) -> bool:
    text = body.decode(errors="surrogateescape").strip()
    try:
        return skim(text)[1] == len(text)
    except (ValueError, RecursionError):
        return False
