"""The versions that a replay of a sequence passes over. A promotion makes each run of them a decision."""

from collections import defaultdict

from django.utils import timezone

from ingest.db import sql
from ingest.models import OperatorDecision, Replay, ReplaySkip
from ingest.ordering import spans
from ingest.ordering.decision import Decision
from ingest.ordering.facts import Span

_GIVE_UP = f"""
    INSERT INTO ingest_operatordecision (stream, aggregate_id, kind, epoch, first, last, actor, at)
    SELECT %(stream)s, aggregate_id, '{OperatorDecision.Kind.GIVE_UP}', epoch, first, last, %(actor)s, %(now)s
    FROM ingest_replayskip WHERE replay_id = %(replay)s
"""


def note(replay: Replay, decisions: list[Decision]) -> None:
    """Keep what these decisions passed over, less what was given up before."""
    if not (passed := {decision.aggregate.id: decision.skipped for decision in decisions if decision.skipped}):
        return
    given_up: defaultdict[str, list[Span]] = defaultdict(list)
    skips = OperatorDecision.objects.filter(
        stream=replay.stream, aggregate_id__in=passed, kind=OperatorDecision.Kind.GIVE_UP
    )
    for id, epoch, first, last in skips.values_list("aggregate_id", "epoch", "first", "last"):
        # An earlier policy's versions may be no counters.
        if isinstance(first, int) and isinstance(last, int):
            given_up[id].append(Span(epoch, first, last))
    rows = [
        ReplaySkip(replay=replay, stream=replay.stream, aggregate_id=id, **part._asdict())
        for id, holes in passed.items()
        for hole in holes
        for part in spans.missing_between(None, (hole.epoch, hole.last + 1), hole.first, given_up[id])
    ]
    # After an event that fails, the next page meets the same hole again.
    ReplaySkip.objects.bulk_create(rows, ignore_conflicts=True)


def count(replay: Replay) -> int:
    return replay.skips.values("aggregate_id").distinct().count()


def give_up(replay: Replay) -> None:
    sql.run(
        _GIVE_UP, {"replay": replay.pk, "stream": replay.stream, "actor": replay.promoted_by, "now": timezone.now()}
    )
