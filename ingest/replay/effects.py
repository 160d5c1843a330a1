"""What a replay sends: nothing, unless it was asked to backfill one destination or to resend what it changed."""

from django.utils import timezone

from ingest.apply.loading import loader
from ingest.destinations import outbox, resends
from ingest.models import Replay, ReplayRow, Stream
from ingest.ordering.facts import Aggregate, Event, Finished
from ingest.streams import Policy
from ingest.values.lifecycle import Staleness, State

_RESEND_STEP = 500


def of_events(replay: Replay, policy: Policy, events: list[Event], last_aggregate: str) -> None:
    """Backfill, and count what is suppressed. `last_aggregate` was begun on an earlier page."""
    sent = [event for event in events if _is_sent(policy, event)]
    for destination in policy.destinations:
        if destination.name == replay.backfill:
            live = {event.aggregate_id: Aggregate(event.aggregate_id) for event in sent}
            loader.load_projections(policy, Stream.objects.get(name=replay.stream).generation, live)
            finished = [Finished(event, live[event.aggregate_id].current, event.state == State.STALE) for event in sent]
            replay.backfilled += outbox.add_events(destination, finished, timezone.now(), backfill=replay.pk)
        elif destination.send != "state":
            replay.suppressed += sum(destination.wants(event.aggregate_id, event.type) for event in sent)
        else:
            changed = {event.aggregate_id for event in events if policy.projects(event.version, event.type)}
            replay.suppressed += sum(map(destination.wants, changed - {last_aggregate, ""}))


def _is_sent(policy: Policy, event: Event) -> bool:
    """Whether an `events` destination would be sent it, were it decided in this way today."""
    if event.reason == Staleness.BASELINE:
        return policy.ordering != "sequence"
    return event.reason not in (Staleness.REPEAT, Staleness.REPLACED)


def resend(replay: Replay, policy: Policy) -> bool:
    """One step of resending the rows that a promotion changed. True if more remain."""
    rows = replay.rows.exclude(kind=ReplayRow.Kind.SAME).filter(aggregate_id__gt=replay.cursor or "")
    ids = list(rows.order_by("aggregate_id").values_list("aggregate_id", flat=True)[:_RESEND_STEP])
    for destination in policy.destinations:
        if destination.name == replay.resend_to and destination.send == "state":
            resends.resend(destination, ids, timezone.now())
    replay.cursor = max(ids, default=None)
    return len(ids) == _RESEND_STEP
