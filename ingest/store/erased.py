"""Which aggregates have been erased."""

from collections.abc import Collection, Mapping

from ingest.db import skip_scan, sql

ERROR = "Its aggregate was erased."

ANY = skip_scan.any_in_streams("ingest_erasure")
OF_WANTED = "SELECT true FROM ingest_erasure WHERE stream = wanted.stream AND aggregate_id = wanted.aggregate_id"
_WANTED = sql.Rows("wanted", "stream text, aggregate_id text")
_AMONG = f"SELECT * FROM {_WANTED} WHERE {ANY} AND ({OF_WANTED})"


def among(stream: str, aggregate_ids: Collection[str]) -> set[str]:
    return {id for _, id in among_streams({stream: aggregate_ids})}


def among_streams(aggregate_ids: Mapping[str, Collection[str]]) -> list[tuple[str, str]]:
    """As (stream, aggregate) pairs."""
    wanted = {stream: zip(ids) for stream, ids in aggregate_ids.items()}
    return sql.run(_AMONG, _WANTED.by_stream(wanted)) if wanted else []
