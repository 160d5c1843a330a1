"""When a replay is over, and clearing away what it leaves."""

from django.db import transaction
from django.utils import timezone

from ingest.db import sql
from ingest.models import Replay, Stream
from ingest.models.replays import Phase, ReplayStatus
from ingest.replay import code, seeds
from ingest.store import wake
from ingest.streams import Policy, configuration

ALIVE = (ReplayStatus.RUNNING, ReplayStatus.DONE, ReplayStatus.PROMOTING)
_CLEAN_STEP = 10_000

_DELETE = "DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {0} WHERE {1} LIMIT %(limit)s)) RETURNING 1"
_CLEAN_GENERATION = _DELETE.format(
    "ingest_projection", "stream = %(stream)s AND generation = %(generation)s AND generation <> %(live)s"
)
_CLEAN_EVENTS, _CLEAN_ROWS, _CLEAN_SAME_ROWS = (
    _DELETE.format(table, f"replay_id = %(replay)s {more}")
    for table, more in (("ingest_replayevent", ""), ("ingest_replayrow", ""), ("ingest_replayrow", "AND kind = 'same'"))
)
_CLEAN_SKIPS = _DELETE.format("ingest_replayskip", "replay_id = %(replay)s")


def end(replay: Replay, status: ReplayStatus, problem: str = "") -> None:
    replay.status, replay.problem, replay.phase, replay.cursor = status, problem, Phase.CLEAN, None
    replay.ended_at = replay.due_at = timezone.now()


def why_outdated(replay: Replay) -> str:
    stream = Stream.objects.get(name=replay.stream)
    if replay.status not in ALIVE:
        return ""
    if stream.digest != replay.digest:
        return "The stream's policy changed." if replay.digest else "An aggregate that it had regrouped was erased."
    return "Another replay was promoted." if stream.generation != replay.replaced_generation else ""


def why_other_code(replay: Replay, policy: Policy) -> str:
    """Empty if this process may fold for it."""
    if replay.status not in ALIVE or replay.code in (None, code.loaded(policy)):
        return ""
    if not replay.code:
        return "An earlier release of Inorder made it."
    return "The code changed after it began, or not every process has been restarted with the same code."


@transaction.atomic(savepoint=False)
def outdate_other_code() -> None:
    """For a process that has just loaded its code. A replay that is done has no further step that would notice."""
    code.take_snapshots()
    streams = configuration().streams
    for replay in Replay.objects.filter(stream__in=streams, status__in=ALIVE).order_by("pk").select_for_update():
        if problem := why_other_code(replay, streams[replay.stream]):
            end(replay, ReplayStatus.OUTDATED, why_outdated(replay) or problem)
            replay.save()
            wake.on_commit(wake.OPERATE)


def clean(replay: Replay) -> bool:
    """One step. A promoted replay keeps the lists of the rows that it changed and the versions that it gave up."""
    promoted = replay.status == ReplayStatus.PROMOTED
    generation = replay.replaced_generation if promoted else replay.generation
    params = seeds.params(replay) | {"generation": generation, "limit": _CLEAN_STEP}
    statements = [_CLEAN_GENERATION, _CLEAN_EVENTS, *([_CLEAN_SAME_ROWS] if promoted else [_CLEAN_ROWS, _CLEAN_SKIPS])]
    return any(len(sql.run(statement, params)) == _CLEAN_STEP for statement in statements)
