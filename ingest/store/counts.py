"""Exact counts. Every write appends counter deltas in its own transaction, and a periodic task adds them up."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from ingest.db import sql
from ingest.models import MinuteCount
from ingest.values.lifecycle import Outcome, State

# Older minutes are merged into quarters of an hour, at one of which every time zone's day begins.
KEEP_MINUTES_FOR = timedelta(hours=12)
KEEP_QUARTERS_FOR = timedelta(days=31)
RECEIVED = "received"
_IN_STATE = "state:"
# When events last came over HTTP, and when from a broker or the application's own code. Only the times are read.
_SOURCE = "source:"
HTTP, DIRECT = _SOURCE + "http", _SOURCE + "direct"
_HAS_MINUTES = f"NOT starts_with(name, '{_IN_STATE}') AND NOT starts_with(name, '{_SOURCE}')"

_DELTAS = sql.Rows("delta", "stream text, name text, amount int8")
# For a WITH clause of the statement whose writes it counts.
APPEND = f"INSERT INTO ingest_counterdelta (at, {_DELTAS.columns}) SELECT %(now)s, * FROM {_DELTAS}"

_TOTALS = """
    SELECT stream, name, sum(amount)::bigint
    FROM (
        SELECT stream, name, amount FROM ingest_total UNION ALL SELECT stream, name, amount FROM ingest_counterdelta
    ) AS t
    WHERE %(stream)s::text IS NULL OR stream = %(stream)s
    GROUP BY 1, 2
"""
_PER_MINUTE = f"""
    SELECT stream, coalesce((%(starts)s::timestamptz[])[width_bucket(minute, %(starts)s::timestamptz[])], minute),
        name, sum(amount)::bigint FROM (
        SELECT stream, minute, name, amount FROM ingest_minutecount
        WHERE stream = ANY (coalesce(%(streams)s::text[], ARRAY(SELECT name FROM ingest_stream)))
          AND minute >= %(since)s
        UNION ALL
        SELECT stream, date_trunc('minute', at), name, amount FROM ingest_counterdelta
        WHERE at >= %(since)s AND {_HAS_MINUTES} AND coalesce(stream = ANY (%(streams)s::text[]), true)
    ) AS t GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
"""
_FOLD = f"""
    WITH taken AS (
        DELETE FROM ingest_counterdelta
        WHERE id = ANY (ARRAY(SELECT id FROM ingest_counterdelta LIMIT 100000 FOR UPDATE SKIP LOCKED))
        RETURNING stream, name, amount, at
    ), totals AS (
        INSERT INTO ingest_total AS total (stream, name, amount, changed_at)
        SELECT stream, name, sum(amount), max(at) FROM taken GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (stream, name) DO UPDATE
        SET amount = total.amount + excluded.amount, changed_at = greatest(total.changed_at, excluded.changed_at)
    )
    INSERT INTO ingest_minutecount AS count (stream, minute, name, amount)
    SELECT stream, date_trunc('minute', at), name, sum(amount) FROM taken
    WHERE {_HAS_MINUTES} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (stream, minute, name) DO UPDATE SET amount = count.amount + excluded.amount
"""
_QUARTER = "date_bin('15 minutes', minute, '2000-01-01 00:00Z')"
_MERGE = f"""
    WITH taken AS (DELETE FROM ingest_minutecount WHERE minute < %(before)s AND minute <> {_QUARTER} RETURNING *)
    INSERT INTO ingest_minutecount AS count (stream, minute, name, amount)
    SELECT stream, {_QUARTER}, name, sum(amount) FROM taken GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (stream, minute, name) DO UPDATE SET amount = count.amount + excluded.amount
"""


def in_state(state: str, destination: str = "") -> str:
    """The name of the count of what is now in `state`. Other names count what has happened, and only rise."""
    return _IN_STATE + (at(state, destination) if destination else state)


def at(name: str, destination: str) -> str:
    return f"{name}@{destination}"


def last_at(stream: str, *names: str) -> str:
    """SQL for when one of these counts last changed. `stream` is a qualified column or a parameter."""
    where = f"stream = {stream} AND name IN ({', '.join(map(repr, names))})"
    return f"""greatest(
        (SELECT max(changed_at) FROM ingest_total WHERE {where}),
        (SELECT max(at) FROM ingest_counterdelta WHERE {where})
    )"""


def deltas(changes: Mapping[str, Mapping[str, int]]) -> dict[str, object]:
    """The parameters of `APPEND`, beside `now`, for these changes by stream."""
    return _DELTAS([(stream, *change) for stream, own in changes.items() for change in own.items() if change[1]])


def add(stream: str, changes: Mapping[str, int], now: datetime) -> None:
    sql.run(APPEND, {"now": now} | deltas({stream: changes}))


def totals(stream: str | None = None) -> defaultdict[str, Counter[str]]:
    """Per stream: how many events are in each state, and how many duplicates came."""
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    names = {in_state(state): str(state) for state in State} | {Outcome.DUPLICATE: "duplicates"}
    for stream_name, name, amount in sql.run(_TOTALS, {"stream": stream}):
        if name in names:
            found[stream_name][names[name]] = amount
    return found


def every_total() -> Counter[tuple[str, str]]:
    """By stream and name."""
    return Counter({(stream, name): amount for stream, name, amount in sql.run(_TOTALS, {"stream": None})})


def destination_totals() -> tuple[defaultdict[str, Counter[str]], defaultdict[str, Counter[str]]]:
    """Per destination: how many deliveries are in each state, and how many attempts had each outcome."""
    states: defaultdict[str, Counter[str]] = defaultdict(Counter)
    outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for _, full_name, amount in sql.run(_TOTALS, {"stream": None}):
        name, _, destination = full_name.partition("@")
        if destination:
            (states if name.startswith(_IN_STATE) else outcomes)[destination][name.removeprefix(_IN_STATE)] += amount
    return states, outcomes


def per_minute(
    since: datetime, starts: Sequence[datetime] | None = None, streams: Sequence[str] | None = None
) -> list[tuple[str, datetime, str, int]]:
    """(stream, minute, name, amount), where a name is `received`, an outcome, or `at(outcome, destination)`.

    With `starts`, each minute is added to the last of them that is not after it.
    """
    params = {"starts": starts and list(starts), "streams": streams and list(streams)}
    return sql.run(_PER_MINUTE, params | {"since": since.replace(second=0, microsecond=0)})


def fold() -> None:
    sql.run(_FOLD)


def prune() -> None:
    MinuteCount.objects.filter(minute__lt=timezone.now() - KEEP_QUARTERS_FOR).delete()
    sql.run(_MERGE, {"before": timezone.now() - KEEP_MINUTES_FOR})
