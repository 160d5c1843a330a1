"""The resets that operators have accepted."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from ingest.db import skip_scan, sql
from ingest.ordering.resets import Boundary

_WANTED = sql.Rows("wanted", "stream text, aggregate_id text")
_IS_RESET = "kind = 'reset'"
_BOUNDARIES = f"""
    SELECT * FROM {_WANTED}, LATERAL (
        SELECT epoch, boundary FROM ingest_operatordecision
        WHERE stream = wanted.stream AND aggregate_id = wanted.aggregate_id AND {_IS_RESET} OFFSET 0
    ) AS found
    WHERE {skip_scan.any_in_streams("ingest_operatordecision", _IS_RESET)}
"""


def boundaries(stream: str, aggregate_ids: Collection[str]) -> dict[str, list[Boundary]]:
    return {id: found for (_, id), found in of_streams({stream: set(aggregate_ids)}).items()}


def of_streams(aggregate_ids: Mapping[str, Collection[str]]) -> dict[tuple[str, str], list[Boundary]]:
    """By stream and aggregate."""
    found, wanted = defaultdict(list), {stream: zip(ids) for stream, ids in aggregate_ids.items()}
    for stream, id, epoch, at in sql.run(_BOUNDARIES, _WANTED.by_stream(wanted)) if wanted else ():
        found[stream, id].append(Boundary(epoch, at))
    return dict(found)
