"""The resets that operators have accepted."""

from collections import defaultdict
from collections.abc import Collection

from ingest.db import sql
from ingest.ordering.resets import Boundary

_BOUNDARIES = """
    SELECT aggregate_id, epoch, boundary FROM ingest_operatordecision
    WHERE stream = %(stream)s AND aggregate_id = ANY (%(ids)b::text[]) AND kind = 'reset'
      -- Most streams have none, and then this costs one look-up.
      AND (
          SELECT true FROM ingest_operatordecision WHERE stream = %(stream)s AND kind = 'reset'
          ORDER BY aggregate_id LIMIT 1
      )
"""


def boundaries(stream: str, aggregate_ids: Collection[str]) -> dict[str, list[Boundary]]:
    found = defaultdict(list)
    for id, epoch, at in sql.run(_BOUNDARIES, {"stream": stream, "ids": sql.Array("text", list(aggregate_ids))}):
        found[id].append(Boundary(epoch, at))
    return dict(found)
