"""Compares a replay with the live projection, row by row, catching up with what has changed there."""

from collections import Counter
from collections.abc import Sequence

from ingest.db import sql
from ingest.models import Replay, ReplayRow
from ingest.replay import pages, seeds
from ingest.streams import Policy

Kind = ReplayRow.Kind
_STEP = 2000
_PAGE = 1000

_ROWS = "SELECT * FROM ingest_projection WHERE stream = %(stream)s AND generation = %({})s"
_NEXT_IDS = (
    " UNION ".join(
        f"(SELECT aggregate_id FROM ({_ROWS.format(which)}) AS p"
        f" WHERE aggregate_id > %(after)s ORDER BY 1 LIMIT {_STEP})"
        for which in ("live", "generation")
    )
    + f" ORDER BY 1 LIMIT {_STEP}"
)
_BEHIND = f"""
    SELECT aggregate_id FROM ({_ROWS.format("live")}) AS live
    WHERE {{where}} AND (
        -- `tied` can be set without a new revision.
        SELECT own.revision = live.revision AND (own.tied OR NOT live.tied OR %(reads_again)s)
        FROM ({_ROWS.format("generation")}) AS own WHERE own.aggregate_id = live.aggregate_id
    ) IS NOT TRUE
    ORDER BY 1
"""
_BEHIND_AMONG = _BEHIND.format(where="aggregate_id = ANY (%(ids)b::text[])")
_BEHIND_AFTER = _BEHIND.format(where="aggregate_id > %(after)s") + " LIMIT %(limit)s"
_COMPARE = f"""
    WITH compared AS (
        SELECT id, CASE
            WHEN live.void IS NOT FALSE THEN CASE WHEN NOT own.void THEN '{Kind.ONLY_REPLAY}' END
            WHEN own.void IS NOT FALSE THEN '{Kind.ONLY_LIVE}'
            WHEN live.deleted <> own.deleted THEN '{Kind.CHANGED}'
            WHEN live.state::text = own.state::text THEN '{Kind.SAME}'
            WHEN live.state::jsonb = own.state::jsonb THEN '{Kind.SAME}'
            ELSE '{Kind.CHANGED}'
        END AS kind, (SELECT kind FROM ingest_replayrow WHERE replay_id = %(replay)s AND aggregate_id = id) AS before
        FROM unnest(%(ids)b::text[]) AS id
        LEFT JOIN LATERAL ({_ROWS.format("live")} AND aggregate_id = id LIMIT 1) AS live ON true
        LEFT JOIN LATERAL ({_ROWS.format("generation")} AND aggregate_id = id LIMIT 1) AS own ON true
        -- One that has moved on is compared once it has been caught up with.
        WHERE live.revision IS NULL OR live.revision = own.revision
    ), gone AS (
        DELETE FROM ingest_replayrow
        WHERE replay_id = %(replay)s AND aggregate_id = ANY (ARRAY(SELECT id FROM compared WHERE kind IS NULL))
    ), saved AS (
        INSERT INTO ingest_replayrow (replay_id, stream, aggregate_id, kind)
        SELECT %(replay)s, %(stream)s, id, kind FROM compared WHERE kind IS NOT NULL
        ON CONFLICT (replay_id, aggregate_id) DO UPDATE SET kind = excluded.kind
    )
    SELECT before, kind, count(*) FROM compared GROUP BY 1, 2
"""


def compare(replay: Replay, policy: Policy) -> bool:
    """One step, which must see a single snapshot. True if more remain."""
    params = seeds.params(replay)
    ids = [id for (id,) in sql.run(_NEXT_IDS, params | {"after": replay.cursor or ""})]
    _compare(replay, ids)
    moved = [id for (id,) in sql.run(_BEHIND_AMONG, params | {"ids": sql.Array("text", ids)})]
    catch_up(replay, policy, moved)
    replay.cursor = max(ids, default=None)
    return len(ids) == _STEP


def behind(replay: Replay, after: str, limit: int) -> list[str]:
    """The aggregates whose live state has changed since the replay began on them."""
    return [id for (id,) in sql.run(_BEHIND_AFTER, seeds.params(replay) | {"after": after, "limit": limit})]


def catch_up(replay: Replay, policy: Policy, aggregate_ids: Sequence[str]) -> None:
    """Fold these again from their start: what changed may have been a decision that reaches back."""
    if not aggregate_ids:
        return
    seeds.start_again(replay, policy, aggregate_ids)
    cursor: list[object] | None = pages.START
    while cursor:
        page = pages.load(replay, cursor, _PAGE, aggregate_ids)
        pages.fold(replay, policy, page)
        cursor = page.cursor
    _compare(replay, aggregate_ids)


def _compare(replay: Replay, aggregate_ids: Sequence[str]) -> None:
    diff = Counter(replay.diff)
    for before, kind, count in sql.run(_COMPARE, seeds.params(replay) | {"ids": sql.Array("text", aggregate_ids)}):
        diff[before] -= count
        diff[kind] += count
    replay.diff = {str(kind): diff[kind] for kind in Kind}
