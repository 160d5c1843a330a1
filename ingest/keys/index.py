"""Writes the rows of the key index. Intake does so in its own statement, with the parts that are here."""

from collections.abc import Collection

from ingest.db import sql
from ingest.models import Payload
from ingest.store import event_keys
from ingest.streams import Policy, reading
from ingest.values.lifecycle import Reason

# Whether the writer's keys for `stream` may be other than the active ones. Under a stricter isolation its view may be
# an old one.
IS_OUTDATED = """(
    stream = ANY (ARRAY(
        SELECT stream FROM ingest_keybackfill WHERE stream = ANY (%(streams)b::text[])
          AND digest <> (%(keys_digests)b::int8[])[array_position(%(streams)b::text[], stream)]
    )) OR (SELECT current_setting('transaction_isolation') <> 'read committed')
)"""
_ROWS = sql.Rows("key", "event_id int8, occurred_at timestamptz, definition int8, name text, value text")
INSERT = "INSERT INTO ingest_eventkey (stream, event_id, occurred_at, definition, name, value)"

_NOTE_IF_OUTDATED = f"""
    INSERT INTO ingest_unindexedevent (stream, event_id)
    SELECT stream, %(pk)s FROM unnest(%(streams)b::text[]) AS stream WHERE {IS_OUTDATED}
"""


def params(policies: Collection[Policy]) -> dict[str, sql.Array]:
    """Those of `IS_OUTDATED`."""
    return {
        "streams": sql.Array("text", [policy.name for policy in policies]),
        "keys_digests": sql.Array("int8", [policy.keys_digest for policy in policies]),
    }


def rewrite(policy: Policy, pks: Collection[int]) -> None:
    """From the stored bytes. The caller holds the stream's `KeyBackfill`, or has only just stored these events."""
    sql.run(event_keys.DELETE, {"ids": sql.Array("int8", list(pks))})
    new: list[tuple[object, ...]] = []
    stored = Payload.objects.filter(pk__in=pks).exclude(event__reason=Reason.ERASED)
    for pk, body, headers, occurred_at, received_at in stored.values_list(
        "pk", "body", "headers", "event__occurred_at", "event__received_at"
    ):
        found = reading.read_keys(policy, bytes(body), headers)
        new += [(pk, occurred_at or received_at, key.digest, key.name, value) for key, value in found]
    sql.run(f"{INSERT} SELECT %(stream)s, * FROM {_ROWS}", {"stream": policy.name} | _ROWS(new))


def add(policy: Policy, pk: int) -> None:
    """For an event that did not come through intake, in the transaction that stored its payload."""
    rewrite(policy, [pk])
    sql.run(_NOTE_IF_OUTDATED, {"pk": pk} | params([policy]))
