"""A truncate is an event of its table's aggregate. It implies a delete of each row that is older."""

from collections.abc import Iterator

from ingest.apply import leases, queries
from ingest.apply.claims import Batch
from ingest.apply.payloads import Payloads
from ingest.db import sql
from ingest.ordering.facts import Event
from ingest.store import tasks
from ingest.streams.presets.debezium import messages, positions
from ingest.values.versions import encode

PAGE = 10_000
_LAST = "\U0010ffff"

_NEWEST = f"""
    SELECT found.* FROM {queries.AGGREGATES}, LATERAL (
        SELECT {queries.EVENT} FROM ingest_event
        WHERE stream = wanted.stream AND aggregate_id = wanted.aggregate_id AND version IS NOT NULL
          AND state || '' IN ('pending', 'applied', 'stale')
        ORDER BY epoch DESC, version DESC LIMIT 1
    ) AS found
"""
_OF_ROW = "stream = %(stream)s AND aggregate_id = wanted.aggregate_id"
_BELOW = "(epoch, version) < (wanted.epoch, wanted.version)"
_OLDER_ROWS = f"""
    SELECT wanted.aggregate_id FROM {queries.STARTS}
    WHERE coalesce(
        (SELECT true FROM ingest_event WHERE {_OF_ROW} AND {_BELOW} ORDER BY epoch, version LIMIT 1),
        (SELECT true FROM ingest_projection WHERE {_OF_ROW} AND generation = %(generation)s AND {_BELOW})
    ) AND (
        SELECT true FROM ingest_event
        WHERE {_OF_ROW} AND epoch = wanted.epoch AND version BETWEEN wanted.version AND wanted.version
        ORDER BY version LIMIT 1
    ) IS NULL
"""
_IN_PAGE = "stream = %(stream)s AND aggregate_id > %(after)s AND aggregate_id < %(end)s"
# In this order: a batch that missed the truncate has its tasks until it has written its states.
_ROWS = (
    f"SELECT aggregate_id, true FROM ingest_task WHERE {_IN_PAGE} ORDER BY aggregate_id LIMIT %(page)s",
    f"""
    SELECT aggregate_id, NOT deleted FROM ingest_projection WHERE {_IN_PAGE} AND generation = %(generation)s
    ORDER BY aggregate_id LIMIT %(page)s
    """,
)


def deletes(batch: Batch) -> Iterator[bytes]:
    """Those that the batch's rows still lack."""
    params = {"stream": batch.policy.name, "generation": batch.generation}
    tables = _tables(batch)
    if not (newest := {id: one for id, one in _newest(batch, set(tables.values())).items() if one.deleted}):
        return
    payloads = Payloads(batch.policy)
    causes = {table: payloads.document(event) for table, event in newest.items()}
    rows = [(id, newest[at].epoch, encode(newest[at].version), 0) for id, at in tables.items() if at in newest]
    for (id,) in sql.run(_OLDER_ROWS, params | queries.STARTS.by_stream({batch.policy.name: rows})):
        yield messages.implied(causes[tables[id]], id, positions.TRUNCATE)


def queue_rows(batch: Batch) -> None:
    """Have every row looked at whose table is in the batch."""
    stream = batch.policy.name
    for start, end in _ranges(batch):
        params = {"stream": stream, "generation": batch.generation, "end": end, "page": PAGE}
        for statement in _ROWS:
            after = start
            while rows := sql.run(statement, params | {"after": after}):
                tasks.look_again(stream, {id for id, is_live in rows if is_live})
                leases.renew(batch)
                after = rows[-1][0]


def _ranges(batch: Batch) -> list[tuple[str, str]]:
    """The ids between which the rows of the batch's truncated tables lie."""
    if not batch.policy.fields.aggregate_id:
        ids = {task.aggregate_id for task in batch.tasks if task.aggregate_id}
        # "0" follows "/".
        return [(f"{id}.{_LAST}", f"{id}0") for id in ids if "/" not in id]
    # A task without an event does not count, or a table would queue itself for ever.
    newest = _newest(batch, {task.aggregate_id for task in batch.tasks if task.event_pk and "." in task.aggregate_id})
    return [("", _LAST)] if any(event.type == "truncate" for event in newest.values()) else []


def _tables(batch: Batch) -> dict[str, str]:
    """The table of each of the batch's rows. A stream's own ids do not show it."""
    ids = {task.aggregate_id for task in batch.tasks if task.aggregate_id}
    if not batch.policy.fields.aggregate_id:
        return {id: messages.table_of(id) for id in ids if "/" in id}
    payloads = Payloads(batch.policy)
    payloads.prefetch(events := [event for event in _newest(batch, ids).values() if event.type != "truncate"])
    return {event.aggregate_id: messages.table(payloads.document(event)) for event in events}


def _newest(batch: Batch, ids: set[str]) -> dict[str, Event]:
    params = queries.AGGREGATES.by_stream({batch.policy.name: zip(ids)})
    return {event.aggregate_id: event for event in map(queries.to_event, sql.run(_NEWEST, params) if ids else [])}
