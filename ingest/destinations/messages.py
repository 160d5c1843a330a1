"""What is sent, under which key, and what comes back."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from msgspec import Raw

from ingest.db import sql
from ingest.db.time_limit import Overran, TimeLimit
from ingest.streams import Policy, broker, key_values, reading
from ingest.streams.headers import OMITTED, are_a_brokers, from_stored
from ingest.streams.presets.preset import guarded
from ingest.values import exact_json, redrive_marks, tracebacks
from ingest.values.delivery import DeliveryOutcome, DeliveryTrigger
from ingest.values.errors import Invalid
from ingest.values.originals import REDRIVE_HEADER, Original
from ingest.values.trace_context import PARENT, STATE, TraceContext
from ingest.values.versions import decode

# These keep the building of a claim's messages within its lease, however upcasters behave.
BUDGET_SECONDS, LONGEST_UPCAST_SECONDS = 1.0, 8.0
# Bodies beyond this wait for the next claim, so that a high `concurrency` cannot fill the memory.
BUDGET_BYTES = 32 << 20

_NO_ORIGIN = b"{}"
STATE_DROPPED = "This message was delivered, so its state is no longer kept. The null here is not what was sent."

_COLUMNS = """
    SELECT d.id, d.destination, d.stream, d.aggregate_id, d.sends_state, d.resends, d.created_at, d.stale, d.trigger,
           d.applied_late, d.origin::text,
           coalesce(live.revision, d.revision), coalesce(live.version, d.version), coalesce(live.deleted, d.deleted),
           coalesce(live.state, (SELECT state FROM ingest_deliverysnapshot WHERE delivery_id = d.id))::text,
           d.state = 'delivered' AND NOT d.sends_state, d.sends_original, d.redrive_token::text,
           d.returned_at IS NOT NULL, event.*
    FROM ingest_delivery AS d
    LEFT JOIN LATERAL (
        SELECT revision, version, deleted, state, event_id FROM ingest_projection
        WHERE d.sends_state AND stream = d.stream AND aggregate_id = d.aggregate_id
          AND generation = (SELECT generation FROM ingest_stream WHERE name = d.stream) LIMIT 1
    ) AS live ON true
    LEFT JOIN LATERAL (
        SELECT id, external_id, type, version, occurred_at, received_at, idempotency_key, body, headers::text,
               original
        FROM ingest_event JOIN ingest_payload ON event_id = id WHERE id = coalesce(live.event_id, d.event_id) LIMIT 1
    ) AS event ON true
"""
_LOAD = f"{_COLUMNS} WHERE d.id = ANY (%(ids)b::int8[]) ORDER BY d.id"
# The first that has the token, and as many more as there is room for.
CLAIMED = f"""
    {_COLUMNS} WHERE d.id = ANY (ARRAY(
        SELECT id FROM (
            SELECT id, sum((SELECT octet_length(body) FROM ingest_payload WHERE event_id = own.event_id))
                OVER (ORDER BY id + 0 ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
            FROM ingest_delivery AS own WHERE destination = %(name)s AND token = {{token}}
        ) AS sized WHERE coalesce(before, 0) < %(bytes)s
    )) ORDER BY d.id
"""


@dataclass(frozen=True, slots=True)
class Message:
    delivery_pk: int
    key: str
    body: bytes
    revision: int
    resends: int
    trigger: str
    # The claim under which it is being sent.
    token: int = 0
    # Why the stored event could not be made into a message.
    problem: str = ""
    # A state's origin, if its delivery does not have it yet.
    new_origin: bytes | None = None
    # For the console: it has been delivered, and its body lacks the state that was sent.
    is_state_dropped: bool = False
    # What keeps it in order at a broker: its aggregate, or else the key that it came with.
    group: str = ""
    # The queue or topic where it failed, if that is known.
    origin: str = ""
    # Its body is the event's own bytes. The fields below are set only then.
    is_original: bool = False
    # What a broker gave it beside its body. It may hold credentials, and goes only to a broker of the same kind.
    original: Original | None = None
    # The stored headers, which hold no credential, for when `original` is of no use.
    headers: Mapping[str, str] = field(default_factory=dict)
    # The value for `REDRIVE_HEADER`. Empty unless it is a dead letter from another system.
    redrive: str = ""
    # It came with no value at all, which is not the same as an empty one.
    is_tombstone: bool = False
    # It has come back already, so an attempt whose answer was lost did deliver it.
    has_returned: bool = False
    # Its event's. For a state, that is the event which last changed it.
    trace: TraceContext | None = None

    @property
    def trace_headers(self) -> dict[str, str]:
        return self.trace.headers if self.trace else {}

    def trace_headers_beside(self, names: Iterable[str]) -> dict[str, str]:
        """An original that has either header goes to a broker as it came."""
        return self.trace_headers if self.trace and {PARENT, STATE}.isdisjoint(map(str.lower, names)) else {}


@dataclass(frozen=True, slots=True)
class Result:
    """How one attempt ended. Its texts are stored and shown, so they must hold no secret."""

    message: Message
    outcome: DeliveryOutcome
    detail: str = ""
    duration_ms: float | None = None
    # The HTTP status, if there was one.
    status: int | None = None
    response: str = ""
    retry_after: timedelta | None = None


def load(policies: Mapping[str, Policy], pks: Sequence[int]) -> list[Message]:
    return [_build(policies, row, 0, "") for row in sql.run(_LOAD, {"ids": sql.Array("int8", pks)})]


def build(policies: Mapping[str, Policy], rows: Sequence[Any], token: int, trigger: str) -> list[Message]:
    """From the rows of `CLAIMED`: at least the first, and as many more as there is time for."""
    built, deadline = [], time.monotonic() + BUDGET_SECONDS
    for row in rows:
        built.append(_build(policies, row, token, trigger))
        if time.monotonic() >= deadline:
            break
    return built


def sample(stream: str, key: str) -> Message:
    """For an operator's test. Its revision of 0 is below any that a receiver has stored."""
    event: dict[str, Any] = {"id": key, "type": "inorder.test", "version": None, "occurred_at": None, "data": {}}
    body = _body(stream, "inorder-test", 0, None, "{}", False, False, event, _NO_ORIGIN)
    return Message(0, key, exact_json.dumps(body), 0, 0, DeliveryTrigger.TEST)


def _build(policies: Mapping[str, Policy], row: tuple[Any, ...], token: int, trigger: str) -> Message:
    pk, destination, stream, aggregate_id, sends_state, resends, created_at, stale, own_trigger = row[:9]
    applied_late, kept_origin, revision, version, deleted, state, is_delivered = row[9:16]
    sends_original, redrive_token, has_returned = row[16:19]
    event_pk, id, type, event_version, occurred_at, received_at, event_key, raw, stored, original = row[19:]
    # The times keep a new database from repeating the keys of an old one.
    source: list[Any] = [event_key.hex()] if event_key else []
    if sends_state:
        # A database that went back in time can give a revision to a second state. The event tells them apart.
        source += [aggregate_id, revision, resends, created_at.timestamp()]
    else:
        source = (source or [event_pk, received_at.timestamp()]) + (["applied"] if applied_late else [])
        source += [resends] if resends else []
    key = "msg_" + reading.digest(exact_json.dumps((destination, stream, source))).hex()
    trigger, headers = trigger or own_trigger, from_stored(stored) if stored else {}
    group, failed_at = aggregate_id or headers.get(broker.KEY, ""), headers.get(broker.ORIGIN, "")
    trace = key_values.trace_of(raw, headers) if event_pk is not None else None
    if sends_original and event_pk is not None:
        return Message(
            *(pk, key, raw, revision, resends, trigger, token),
            group=group,
            origin=failed_at,
            is_original=True,
            original=Original.decode(original) if original else None,
            headers=_own_headers(headers),
            redrive=redrive_marks.write(event_pk, resends + 1, redrive_token) if redrive_token else "",
            is_tombstone=not raw and broker.TOMBSTONE in headers,
            has_returned=has_returned,
            trace=trace,
        )
    event, problem = None, ""
    origin = known = kept_origin.encode() if kept_origin else _NO_ORIGIN
    if stream not in policies:
        problem = f"The stream {stream} is no longer in the streams file."
    elif event_pk is not None:
        try:
            document = reading.content(policies[stream], raw, headers)
            origin, data = _origin(policies[stream], document), _data(policies[stream], document)
            event = {"id": id, "type": type, "version": decode(event_version), "occurred_at": occurred_at, "data": data}
        except Invalid as error:
            problem = f"The event's data cannot be read under today's policy: {error}"
    body = _body(stream, aggregate_id, revision, decode(version), state or "null", deleted, stale, event, origin)
    if is_dropped := is_delivered and (stream not in policies or policies[stream].projector_name is not None):
        body = {"note": STATE_DROPPED} | body
    new_origin = origin if sends_state and origin != known else None
    return Message(
        pk,
        key,
        exact_json.dumps(body),
        revision,
        resends,
        trigger,
        token,
        problem,
        new_origin,
        is_dropped,
        group,
        failed_at,
        trace=trace,
    )


def _own_headers(stored: Mapping[str, str]) -> dict[str, str]:
    own = {name: value for name, value in stored.items() if name[:1] != ":" and name != REDRIVE_HEADER}
    if OMITTED in stored or not (broker.POSITION in stored or broker.BROKER in stored or are_a_brokers(stored)):
        # A request's events are stored unpacked, and one by one.
        own.pop("content-encoding", None)
        if "ndjson" in own.get("content-type", "ndjson"):
            own["content-type"] = "application/json"
    return own


def _origin(policy: Policy, document: dict[str, Any]) -> bytes:
    if (preset := policy.sender) is None:
        return _NO_ORIGIN
    origin: bytes = guarded("the preset's origin", lambda: exact_json.dumps(dict(preset.origin(document))))
    return origin


def _data(policy: Policy, document: dict[str, Any]) -> Any:
    """As the projector gets it, since a message does not say which schema version its event had."""
    data = reading.data_of(policy, document)
    if (upcast := reading.upcaster(policy, document)) is None:
        return data
    seconds = min(policy.projector_timeout.total_seconds(), LONGEST_UPCAST_SECONDS)
    try:
        with TimeLimit(seconds) as limit, limit.call():
            return Raw(exact_json.dumps(exact_json.storable(upcast(data))))
    except Overran:
        raise Invalid(f"its upcaster took longer than {seconds:g}s") from None
    except (Exception, SystemExit) as error:
        raise Invalid(f"its upcaster failed with {tracebacks.describe(error)}") from None


def _body(
    stream: str,
    aggregate_id: str,
    revision: int,
    version: Any,
    state: str,
    deleted: bool,
    stale: bool,
    event: Any,
    origin: bytes,
) -> dict[str, Any]:
    return {
        "stream": stream,
        "origin": Raw(origin),
        "aggregate_id": aggregate_id or None,
        "revision": revision,
        "version": version,
        "state": Raw(state),
        "deleted": deleted,
        "stale": stale,
        "event": event,
    }
