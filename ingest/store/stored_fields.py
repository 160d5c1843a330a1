"""Stored events, read again under today's configuration."""

from collections.abc import Sequence

from ingest.db import sql
from ingest.models import Event, Payload
from ingest.ordering.resets import epoch_of
from ingest.store import epochs, event_keys
from ingest.streams import Policy, reading
from ingest.streams.reading import Reading
from ingest.values.versions import encode

READ_FIELDS = ("aggregate_id", "epoch", "version", "type", "deleted", "occurred_at", "fingerprint")
_AT_ONCE_BYTES = 16 << 20

_FIELDS = sql.Rows(
    "new",
    "id int8, external_id text, aggregate_id text, epoch int8, version text, type text, deleted bool,"
    "occurred_at timestamptz, fingerprint bytea",
)
_SAVE = f"""
    UPDATE ingest_event AS event SET {", ".join(f"{name} = new.{name}" for name in ("external_id", *READ_FIELDS))}
    FROM {_FIELDS} WHERE event.id = ANY (%(new_id)b::int8[]) AND event.id = new.id
"""


def read_again(policy: Policy, events: Sequence[Event]) -> dict[int, Reading]:
    received = {event.pk: event.received_at for event in events}
    rows = Payload.objects.filter(pk__in=received).values_list("pk", "body", "headers")
    few = max(1, _AT_ONCE_BYTES // max([1, *(event.size for event in events)]))
    payloads = rows if few >= len(events) else rows.iterator(few)
    today = {pk: reading.read(policy, bytes(body), headers, received[pk]) for pk, body, headers in payloads}
    resets = epochs.boundaries(policy.name, {found.aggregate_id for found in today.values()})
    for pk, found in today.items():
        found.epoch = epoch_of(found.epoch, found.occurred_at or received[pk], resets.get(found.aggregate_id, ()))
    return today


def take_fields(event: Event, today: Reading) -> bool:
    """True if any changed. The id is left as it is: a new one has to be claimed."""
    changed = {name: value for name in READ_FIELDS if getattr(event, name) != (value := getattr(today, name))}
    vars(event).update(changed)
    return bool(changed)


def save_fields(events: Sequence[Event]) -> None:
    sql.run_join(_SAVE, _FIELDS([_row(event) for event in events]))
    event_keys.retime({event.stream for event in events}, [event.pk for event in events])


def _row(event: Event) -> tuple[object, ...]:
    return (
        *(event.pk, event.external_id, event.aggregate_id, event.epoch, encode(event.version)),
        *(event.type, event.deleted, event.occurred_at, event.fingerprint),
    )
