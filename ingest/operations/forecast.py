"""What an operation will do to each item. A redrive's forecast comes from the real rules, and writes nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from ingest import ordering
from ingest.apply.claims import Batch, Task
from ingest.apply.loading import loader
from ingest.apply.loading.loaded import Loaded
from ingest.completeness.fetching import actions as fetching
from ingest.deadletters import discards, letters, ready, redrives, unopened
from ingest.destinations import outbox
from ingest.inbox import former_rules
from ingest.models import Delivery, Event, Gap, InboxEntry, Operation, OperationItem, Projection, Stream
from ingest.operations import items, send_backs
from ingest.operations.words import Action, Forecast
from ingest.ordering import facts
from ingest.store import stored_fields
from ingest.streams import Policy, broker, configuration
from ingest.values.lifecycle import State, Trigger

STEP = 1000

_BY_STATE: dict[str, Forecast] = {
    State.APPLIED: Forecast.APPLY,
    State.STALE: Forecast.STALE,
    State.PARKED: Forecast.BLOCKED,
    State.DEAD: Forecast.DEAD,
}


class _Succeeds:
    """Stands in for the projector, so that no user's code runs for a preview."""

    duration_ms: float | None = None

    def __init__(self, loaded: Loaded) -> None:
        self._payloads = loaded.payloads
        self.tie_key, self.document = loaded.payloads.tie_key, loaded.payloads.document

    def has_time_for(self, event: facts.Event) -> bool:
        return True

    def project(self, state: bytes | None, event: facts.Event, below: Sequence[facts.Event] = ()) -> bytes:
        return b"null"

    def paths(self, event: facts.Event) -> Set[facts.KeyPath]:
        return facts.WHOLE

    def partition(self, event_pk: int) -> str | None:
        return self._payloads.headers(event_pk).get(broker.PARTITION)

    def history(self, aggregate_id: str, newest_first: bool = False) -> Iterable[facts.Event]:
        return ()

    def baseline_state(self, aggregate_id: str) -> bytes:
        return b"null"


def step(operation: Operation) -> bool:
    """Forecast the next items. True if more remain."""
    page = items.after(operation, operation.forecast_to, STEP)
    found = _forecast(operation, [item.item_id for item in page])
    forecasts = {item.position: found.get(item.item_id, Forecast.UNCHANGED) for item in page}
    items.mark(operation, "forecast", forecasts)
    operation.preview = dict(Counter(operation.preview) + Counter(map(str, forecasts.values())))
    operation.forecast_to += len(page)
    return operation.forecast_to < operation.total


def _forecast(operation: Operation, pks: list[int]) -> dict[int, Forecast]:
    action = Action(operation.action)
    if action == Action.FETCH:
        pks = list(fetching.among(Gap.objects.filter(pk__in=pks)).values_list("pk", flat=True))
    if action.is_on_gaps:
        return dict.fromkeys(pks, Forecast(action))
    if action == Action.REDRIVE and (unchanged := ready.all_of(pks)):
        return send_backs.forecast(operation, unchanged)
    # In the order of acting: under `latest` an event is stale only if a higher one comes first.
    stored = Event.objects.in_bulk(pks)
    events = [stored[pk] for pk in pks if pk in stored and not letters.obstacle(action, stored[pk])]
    deliveries = Delivery.objects.filter(pk__in=pks)
    if action == Action.REDRIVE:
        found = _of_deliveries(operation, deliveries)
    else:
        found = {one.pk: Forecast(action) for one in [*events, *deliveries] if not letters.obstacle(action, one)}  # type: ignore[arg-type]
    for stream in {event.stream for event in events}:
        own = [event for event in events if event.stream == stream]
        if action == Action.REDRIVE:
            policy = configuration().streams[stream]
            found |= _of_events(policy, own)
            if policy.dead_on_arrival:
                found |= send_backs.forecast(operation, [e for e in own if found[e.pk] == Forecast.APPLY])
        elif action == Action.DISCARD:
            found |= {event.pk: Forecast.GIVE_UP for event in discards.giving_up(own)}
    return found


def _of_events(policy: Policy, events: list[Event]) -> dict[int, Forecast]:
    if Stream.objects.filter(name=policy.name, unsettled=True).exists():
        return {event.pk: Forecast.BLOCKED for event in events}
    today = stored_fields.read_again(policy, events) | unopened.first_events(policy, events)
    found = {event.pk: Forecast.DEAD for event in events if today[event.pk].error}
    found |= dict.fromkeys(former_rules.repeats_today(policy, today, [e.pk for e in events]), Forecast.STALE)
    claimants = [e for e in events if e.pk not in found and redrives.needs_claim(e, today[e.pk])]
    entries = InboxEntry.objects.filter(
        stream=policy.name, variant=b"", external_id__in=[today[e.pk].id for e in claimants]
    )
    owners: dict[str, Any] = dict(entries.values_list("external_id", "fingerprint"))
    for event in claimants:
        if (reading := today[event.pk]).id in owners:
            found[event.pk] = Forecast.STALE if owners[reading.id] == reading.fingerprint else Forecast.DEAD
        owners.setdefault(reading.id, reading.fingerprint)
    events = [event for event in events if event.pk not in found]
    for event in events:
        stored_fields.take_fields(event, today[event.pk])

    arrivals, now = [_as_redriven(event) for event in events], timezone.now()
    tasks = [Task(event.pk, event.aggregate_id, event.pk, Trigger.REDRIVE, event.size) for event in events]
    batch = Batch(policy, Stream.objects.get(name=policy.name).generation, tasks)
    [loaded] = loader.load([batch], now, supposed=arrivals)
    for event in redrives.chosen_by_redrive(events):
        loaded.aggregates[event.aggregate_id].chosen[event.pk] = 2**63
    for aggregate in loaded.aggregates.values():
        if aggregate.reset_pk in today:
            aggregate.no_reset.add(aggregate.reset_pk)
            aggregate.reset_pk = None
        if aggregate.conflict_pk in today:
            aggregate.conflict_pk = None
        ordering.decide(policy, aggregate, _Succeeds(loaded), now)
    return found | {event.pk: _BY_STATE.get(event.state, Forecast.BLOCKED) for event in arrivals}


def _as_redriven(event: Event) -> facts.Event:
    return facts.Event(
        *(event.pk, event.external_id, event.aggregate_id, event.epoch, event.version, event.type, event.deleted),
        *(bytes(event.fingerprint or b""), event.size, event.occurred_at, event.received_at, State.PENDING),
    )


def _of_deliveries(operation: Operation, deliveries: QuerySet[Delivery]) -> dict[int, Forecast]:
    in_the_set = OperationItem.objects.filter(operation=operation, item_id=OuterRef("pk"))
    of_aggregate = Projection.objects.filter(stream=OuterRef("stream"), aggregate_id=OuterRef("aggregate_id"))
    live = Stream.objects.filter(name=OuterRef("stream")).values("generation")
    newer = of_aggregate.filter(generation__in=live, revision__gt=OuterRef("revision"))
    found, originals = {}, []
    for one in deliveries.annotate(held=Exists(outbox.dead_ahead().filter(~Exists(in_the_set))), old=Exists(newer)):
        if letters.obstacle(Action.REDRIVE, one):
            continue
        if one.sends_original:
            originals.append(one)
        destination = configuration().destinations[one.destination]
        if destination.keeps_order(configuration().streams[one.stream]) and not one.given_up:
            found[one.pk] = Forecast.HELD if one.held and one.aggregate_id else Forecast.SEND
        else:
            found[one.pk] = Forecast.SUPERSEDED if one.old else Forecast.SEND
    if originals:
        send_backs.count_targets(operation, originals)
    return found
