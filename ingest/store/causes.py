"""Files dead letters under their causes, and keeps each cause's count.

No writer has to know of this: an index holds the rows whose state and filing disagree.
"""

import re
from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import product
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from ingest.db import sql
from ingest.models import Announcement, Cause, CauseHour, Delivery, Event
from ingest.models.causes import UNFILED
from ingest.streams.reading import digest
from ingest.values import exact_json
from ingest.values.lifecycle import State

LOCK = "causes"
STEP = 2000
KEEP_TREND_FOR = timedelta(days=7)
BLANK = "…"

_VARYING = re.compile(
    r"(?P<kept>HTTP \d{3}|UTF-8|RFC 3339|up to \d+ digits)"
    r'|"(?:[^"\\]|\\.)*"'
    r"|[\w.+-]+@[\w.-]+"
    r"|(?<![\w-])-?(?=[\w-]*\d)\w+(?:[-.:]\w+)*"
)
_COLUMNS = (
    "pk",
    "cause_id",
    "filed_at",
    "state",
    "processed_at",
    "stream",
    "reason",
    "error",
    "external_id",
    "aggregate_id",
)
_FILED = sql.Rows("filed", "id int8, cause_id int8")
_FILE = f"""
    UPDATE {{table}} AS letter SET cause_id = filed.cause_id, filed_at = CASE WHEN state = 'dead' THEN processed_at END
    FROM {_FILED} WHERE letter.id = ANY (%(filed_id)b::int8[]) AND letter.id = filed.id
"""
_CAUSES = sql.Rows(
    "c",
    "id int8, stream text, destination text, reason text, pattern text,"
    "first_seen_at timestamptz, last_seen_at timestamptz",
)
_CHANGES = sql.Rows("change", "id int8, amount int8")
_HOURS = sql.Rows("h", "cause_id int8, stream text, hour timestamptz, count int8")
_SEE = f"""
    WITH hours AS (
        INSERT INTO ingest_causehour AS old ({_HOURS.columns}) SELECT * FROM {_HOURS}
        ON CONFLICT (cause_id, hour) DO UPDATE SET count = old.count + excluded.count
    )
    INSERT INTO ingest_cause AS old (count, note, {_CAUSES.columns}) SELECT 0, '', * FROM {_CAUSES}
    ON CONFLICT (id) DO UPDATE
    SET pattern = excluded.pattern, last_seen_at = greatest(old.last_seen_at, excluded.last_seen_at)
"""
_COUNT = f"UPDATE ingest_cause AS cause SET count = count + amount FROM {_CHANGES} WHERE cause.id = change.id"


def pattern(error: str, *ids: str) -> str:
    """The error with what differs from one event to the next blanked."""
    text = error.partition("\n")[0][:1000]
    for id in sorted(ids, key=len, reverse=True):
        if len(id) > 2 and id in text:
            text = re.sub(rf"(?<!\w){re.escape(id)}(?!\w)", BLANK, text)
    return exact_json.shorten(_VARYING.sub(lambda found: found["kept"] or BLANK, text), 300)


def id_of(stream: str, destination: str, reason: str, pattern: str) -> int:
    return int.from_bytes(digest(exact_json.dumps((stream, destination, reason, pattern)))[:6])


@transaction.atomic
def file() -> bool:
    """One step. True if there may be more to file."""
    if not sql.try_lock(LOCK):
        return False
    return max(_file(Event, ()), _file(Delivery, ("destination",))) == STEP


def _file(model: type[Event] | type[Delivery], more_columns: tuple[str, ...]) -> int:
    unfiled = model.objects.filter(UNFILED).order_by("pk").select_for_update(skip_locked=True)
    rows: list[Any] = sql.following_moved_rows(lambda: list(unfiled.values_list(*_COLUMNS, *more_columns)[:STEP]))
    changes: Counter[int] = Counter()
    hours: Counter[tuple[int, str, datetime]] = Counter()
    seen: dict[int, list[Any]] = {}
    filed = []
    for pk, cause_id, filed_at, state, at, stream, reason, error, external_id, aggregate_id, *destination in rows:
        if filed_at:
            changes[cause_id] -= 1
        if state == State.DEAD:
            key = (stream, "".join(destination), reason, pattern(error, external_id, aggregate_id))
            cause_id = id_of(*key)
            cause = seen.setdefault(cause_id, [cause_id, *key, at, at])
            cause[-2:] = min(cause[-2], at), max(cause[-1], at)
            changes[cause_id] += 1
            hours[cause_id, stream, at.replace(minute=0, second=0, microsecond=0)] += 1
        filed.append((pk, cause_id))
    if filed:
        sql.run_join(_FILE.format(table=model._meta.db_table), _FILED(filed))
        sql.run(_SEE, _CAUSES(list(seen.values())) | _HOURS([(*key, count) for key, count in hours.items()]))
        sql.run(_COUNT, _CHANGES(list(changes.items())))
    return len(rows)


def delete_unused(stream: str, of_the_erased: Collection[int]) -> None:
    """A pattern may quote an event, and an id is its digest, so neither may outlast the letters that had it.

    One with a note stays for the next such letter, unless it is among these. Hold `LOCK`.
    """
    unused = Cause.objects.filter(Q(note="") | Q(pattern="") | Q(pk__in=of_the_erased), stream=stream, count=0)
    gone = set(unused.values_list("pk", flat=True))
    letters = Q(state__in=[State.DEAD, State.DISCARDED])
    for rows, states in product((Event.objects.all(), Delivery.objects.all()), (letters, ~letters)):
        gone -= set(rows.filter(states, cause__in=gone).values_list("cause", flat=True).distinct())
    CauseHour.objects.filter(cause__in=gone).delete()
    Cause.objects.filter(pk__in=gone).delete()
    for told in Announcement.objects.filter(stream=stream).select_for_update():
        if not gone.isdisjoint(told.causes):
            Announcement.objects.filter(pk=told.pk).update(causes=[one for one in told.causes if one not in gone])


def prune() -> None:
    CauseHour.objects.filter(hour__lt=timezone.now() - KEEP_TREND_FOR).delete()
