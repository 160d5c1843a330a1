"""Which aggregates have been erased."""

from collections.abc import Collection

from ingest.db import sql

ERROR = "Its aggregate was erased."

# Most streams have none, and then this costs one look-up.
AMONG = """
    SELECT aggregate_id FROM ingest_erasure WHERE stream = %(stream)s AND aggregate_id = ANY (%({ids})b::text[])
      AND (SELECT true FROM ingest_erasure WHERE stream = %(stream)s ORDER BY aggregate_id LIMIT 1)
"""
_AMONG = AMONG.format(ids="ids")


def among(stream: str, aggregate_ids: Collection[str]) -> set[str]:
    return {id for (id,) in sql.run(_AMONG, {"stream": stream, "ids": sql.Array("text", list(aggregate_ids))})}
