"""Which processes are running. Each one writes a row to `Heartbeat` every few seconds."""

from datetime import datetime, timedelta

from django.db.models import Max
from django.utils import timezone

from ingest.db import sql
from ingest.models import Heartbeat

# A worker's heartbeat has the name of its queue, and a consumer's is "SOURCE:STREAM".
CLOCK = "clock"
# Written once by `serve`, as it starts its processes.
START = "start"
# Longer than a restart takes.
GONE_AFTER = timedelta(minutes=1)
# The clock writes a heartbeat every five seconds.
_CLOCK_LATE_AFTER = timedelta(seconds=8)

# It does not wait for the disk: an idle service does little else.
_BEAT = """
    INSERT INTO ingest_heartbeat (name, backend_pid, at)
    SELECT %(name)s, pg_backend_pid(), %(now)s FROM set_config('synchronous_commit', 'off', true)
    ON CONFLICT (name, backend_pid) DO UPDATE SET at = excluded.at
"""
# A killed process loses its connection at once, and one that is busy for minutes keeps it.
_IS_CONNECTED = """EXISTS (
    SELECT FROM pg_stat_get_activity(backend_pid)
    WHERE (backend_start > at + interval '1 minute') IS NOT TRUE  -- the pid has not gone to another connection
)"""
_RUNNING = f"SELECT count(*) FROM ingest_heartbeat WHERE name = %(name)s AND {_IS_CONNECTED}"
_NEWER_CLOCKS = f"""
    SELECT 1 FROM ingest_heartbeat WHERE name = '{CLOCK}' AND at > %(since)s AND {_IS_CONNECTED}
    AND id > (SELECT id FROM ingest_heartbeat WHERE name = '{CLOCK}' AND backend_pid = pg_backend_pid())
"""
_PRUNE = f"""
    DELETE FROM ingest_heartbeat AS old
    WHERE NOT {_IS_CONNECTED} AND EXISTS (SELECT FROM ingest_heartbeat WHERE name = old.name AND at > old.at)
"""


def beat(name: str) -> None:
    """Call it outside a transaction, whose commit it would keep from waiting for the disk."""
    sql.run(_BEAT, {"name": name, "now": timezone.now()}, keep_plan=True)


def last_seen(name: str) -> datetime | None:
    """The latest heartbeat of any process of this name."""
    at: datetime | None = Heartbeat.objects.filter(name=name).aggregate(at=Max("at"))["at"]
    return at


def is_alive(seen_at: datetime | None, now: datetime) -> bool:
    return seen_at is not None and now - seen_at < GONE_AFTER


def running(name: str) -> int:
    """How many processes of this name are connected."""
    count: int = sql.run(_RUNNING, {"name": name})[0][0]
    return count


def is_served() -> bool:
    """Whether a service is running, so that a command can leave its work to the workers."""
    seen_at = last_seen(CLOCK)
    return seen_at is not None and timezone.now() - seen_at < _CLOCK_LATE_AFTER


def is_elected() -> bool:
    """Whether this clock leads. The newest healthy one does, since after a deploy it has the newest streams file."""
    return not sql.run(_NEWER_CLOCKS, {"since": timezone.now() - _CLOCK_LATE_AFTER}, keep_plan=True)


def consumed_by(name: str) -> str:
    """The stream, if this is the name of a consumer."""
    return name.partition(":")[2]


def prune() -> None:
    """The last heartbeat of each name stays."""
    sql.run(_PRUNE)
