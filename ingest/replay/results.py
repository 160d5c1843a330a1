"""A replay's comparison with the live projection, and its failures, a page at a time."""

from typing import Any, NamedTuple

from django.db.models import Q, TextField
from django.db.models.functions import Cast, Length

from ingest.models import Projection, Replay, ReplayFailure, ReplayRow, ReplaySkip
from ingest.models.replays import ReplayStatus
from ingest.values.errors import Invalid
from ingest.values.versions import whole_number

Kind = ReplayRow.Kind
_EXAMPLES = 5
_HAS_STATES = (ReplayStatus.RUNNING, ReplayStatus.DONE, ReplayStatus.PROMOTING)


class Compared(NamedTuple):
    aggregate_id: str
    kind: str
    # None where there is no state, or it is too large, or the replay has ended and keeps none.
    live: Projection | None
    replayed: Projection | None

    @property
    def has_moved(self) -> bool:
        """The live side has changed since the two were compared."""
        return bool(self.live and self.replayed and self.live.revision != self.replayed.revision)


def has_states(replay: Replay) -> bool:
    return replay.status in _HAS_STATES


def rows(
    replay: Replay, kind: str, after: str, limit: int, largest: int | None = None
) -> tuple[list[Compared], str | None]:
    """By aggregate id, and the cursor of the next page. With no `kind`, all that differ."""
    chosen = replay.rows.filter(aggregate_id__gt=after, **({"kind": kind} if kind else {}))
    # Said in the words of the index of differences.
    chosen = chosen if kind == Kind.SAME else chosen.exclude(kind=Kind.SAME)
    found = list(chosen.order_by("aggregate_id").values_list("aggregate_id", "kind")[: limit + 1])
    ids = [id for id, _ in found[:limit]] if has_states(replay) else []
    live, own = (_states(replay, one, ids, largest) for one in (replay.replaced_generation, replay.generation))
    compared = [Compared(id, kind, live.get(id), own.get(id)) for id, kind in found[:limit]]
    return compared, compared[-1].aggregate_id if len(found) > limit else None


def failures(replay: Replay, after: str, limit: int) -> tuple[list[ReplayFailure], str | None]:
    """By aggregate id, and the cursor of the next page."""
    number, _, id = (after or "0:").partition(":")
    if (event_pk := whole_number(number, max_digits=18)) is None:
        raise Invalid("That is no cursor of this list.")
    later = replay.failures.filter(Q(aggregate_id__gt=id) | Q(event_id__gt=event_pk), aggregate_id__gte=id)
    found = list(later.select_related("event").order_by("aggregate_id", "event_id")[: limit + 1])
    return found[:limit], f"{found[-2].event_id}:{found[-2].aggregate_id}" if len(found) > limit else None


def passed_over(replay: Replay) -> list[ReplaySkip]:
    """Examples: the first missing run of each of a few aggregates."""
    firsts = replay.skips.order_by("aggregate_id", "epoch", "first").distinct("aggregate_id")
    return list(firsts[:_EXAMPLES]) if replay.passed_over else []


def _states(replay: Replay, generation: int, ids: list[str], largest: int | None) -> dict[str, Projection]:
    found: Any = Projection.objects.filter(stream=replay.stream, generation=generation, aggregate_id__in=ids)
    if largest:
        found = found.alias(size=Length(Cast("state", TextField()))).filter(size__lte=largest)
    return {row.aggregate_id: row for row in found.filter(void=False)}
