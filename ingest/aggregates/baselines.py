"""Starts aggregates in mid-history. A baseline is sent only to a receiver that holds an earlier state."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from ingest import audit
from ingest.db import sql
from ingest.destinations import outbox
from ingest.models import AuditEntry, Baseline, Delivery, Event, Projection, RemovedEvent, Task
from ingest.ordering import partial
from ingest.ordering.facts import Snapshot
from ingest.policies import stored_policies
from ingest.store import erased, locks, revisions, tasks
from ingest.streams import Policy, conversions
from ingest.values import exact_json
from ingest.values.errors import BadRequest, Conflict, Invalid
from ingest.values.lifecycle import Staleness, State, Trigger
from ingest.values.versions import Version, encode

MAX_ITEMS = 10_000
NEEDS_VERSIONS = 'A baseline stands at a version, and a stream with ordering = "none" has none.'

_ITEMS = sql.Rows("item", "aggregate_id text, epoch int8, version text, state json")
_SAVE = f"""
    INSERT INTO ingest_baseline (stream, at, {_ITEMS.columns}) SELECT %(stream)s, %(now)s, * FROM {_ITEMS}
    ON CONFLICT (stream, aggregate_id) DO UPDATE
    SET epoch = excluded.epoch, version = excluded.version, state = excluded.state, at = excluded.at,
        deleted = false, occurred_at = NULL
"""
_START = f"""
    INSERT INTO ingest_projection AS old (stream, generation, updated_at, revision, deleted, {_ITEMS.columns})
    SELECT %(stream)s, %(generation)s, %(now)s, {revisions.after("0")}, false, * FROM {_ITEMS}
    ON CONFLICT (stream, generation, aggregate_id) DO UPDATE
    SET epoch = excluded.epoch, version = excluded.version, state = excluded.state, updated_at = excluded.updated_at,
        revision = {revisions.after("old.revision")},
        deleted = false, void = false, tied = false, event_id = NULL, occurred_at = NULL
"""


class Item(NamedTuple):
    aggregate_id: str
    epoch: int
    version: Version
    state: bytes


def read(policy: Policy, item: Any, now: datetime) -> Item:
    """One `{"aggregate_id", "version", "state"}`, with an optional `epoch`. Raises `Invalid`."""
    if not isinstance(item, dict):
        raise Invalid(f"it must be an object, found {exact_json.quote(item)}")
    if unknown := sorted(item.keys() - {"aggregate_id", "version", "state", "epoch"}):
        raise Invalid(f"{exact_json.quote(unknown[0])} is unknown; the keys are aggregate_id, version, state and epoch")
    if missing := [key for key in ("aggregate_id", "version", "state") if item.get(key) is None]:
        raise Invalid(f"{missing[0]} is missing")
    converters: dict[str, Any] = {
        "aggregate_id": conversions.identifier,
        "epoch": conversions.epoch,
        "version": lambda value: conversions.version(policy, value, now, lowest=policy.first_version - 1),
    }
    values = []
    for key, convert in converters.items():
        try:
            values.append(convert(item.get(key, 0)))
        except Invalid as error:
            raise Invalid(f"{key} {error}, found {exact_json.quote(item[key])}") from None
    return Item._make([*values, exact_json.dumps(exact_json.storable(item["state"]))])


def set_baselines(name: str, items: Sequence[Any], actor: str, note: str = "") -> int:
    """All or none. Returns how many changed anything: the same baseline again does not, unless it failed."""
    policy, now = stored_policies.active(name), timezone.now()
    # Read before the transaction begins, which PostgreSQL would end if a huge file kept it idle.
    return _store(policy, _read_all(policy, items, now), actor, note, now)


@transaction.atomic
def _store(policy: Policy, wanted: dict[str, Item], actor: str, note: str, now: datetime) -> int:
    name = policy.name
    stream = locks.keep_workers_out(name, wanted)
    if stream.unsettled:
        raise Conflict("Settle this stream's policy change first.")
    if gone := erased.among(name, wanted):
        raise Conflict(f"The aggregate {exact_json.quote(min(gone))} was erased.")
    before = {row.aggregate_id: row for row in Baseline.objects.filter(stream=name, aggregate_id__in=wanted)}
    retried = _never_took_effect(name, before)
    for id, old in before.items():
        if (old.epoch, old.version, exact_json.dumps(old.state)) == wanted[id][1:] and id not in retried:
            del wanted[id]
    if not wanted:
        return 0
    if lost := [
        id for id, old in before.items() if old.pruned and id in wanted and (old.epoch, old.version) > wanted[id][1:3]
    ]:
        raise Conflict(f"The events that would follow this baseline of {exact_json.quote(lost[0])} are no longer kept.")
    live = Projection.objects.live(name).filter(aggregate_id__in=wanted, version__isnull=False)
    starting, behind = dict(wanted), []
    for id, epoch, version in live.values_list("aggregate_id", "epoch", "version"):
        old_place = (before[id].epoch, before[id].version) if id in before else None
        if (epoch, version) > wanted[id][1:3] and (epoch, version) != old_place:
            if old_place and old_place > wanted[id][1:3]:
                raise Conflict(f"Events of {exact_json.quote(id)} were applied on top of a higher baseline.")
            behind.append(starting.pop(id).aggregate_id)

    params = {"stream": name, "generation": stream.generation, "now": now}
    for statement, chosen in ((_SAVE, wanted), (_START, starting)):
        sql.run(statement, params | _ITEMS([(id, epoch, encode(v), state) for id, epoch, v, state in chosen.values()]))
    _decide_again(policy, list(wanted), behind, now)
    _correct_receivers(policy, list(starting), now)
    note = audit.check_note(note)
    if len(wanted) > 1:
        audit.record(actor, "baseline", note, stream=name, detail=_named(list(wanted.values())))
    # An entry that names the aggregate ends the alert of its earlier failure.
    for id in sorted(retried if len(wanted) > 1 else wanted):
        audit.record(actor, "baseline", note, stream=name, aggregate_id=id, detail=_named([wanted[id]]))
    return len(wanted)


def _never_took_effect(stream: str, baselines: dict[str, Baseline]) -> set[str]:
    """The aggregates whose state could not be rebuilt since their baseline was set."""
    failures = AuditEntry.objects.filter(action="refold_failed", stream=stream, aggregate_id__in=baselines)
    return {id for id, at in failures.values_list("aggregate_id", "at") if at >= baselines[id].at}


def _read_all(policy: Policy, items: Sequence[Any], now: datetime) -> dict[str, Item]:
    if policy.ordering == "none":
        raise BadRequest(NEEDS_VERSIONS)
    if len(items) > MAX_ITEMS:
        raise BadRequest(f"Send at most {MAX_ITEMS:,} baselines at once.")
    found: dict[str, Item] = {}
    for number, item in enumerate(items, 1):
        try:
            one = read(policy, item, now)
        except Invalid as error:
            raise BadRequest(f"Baseline {number}: {error}.") from None
        if found.setdefault(one.aggregate_id, one) != one:
            raise BadRequest(
                f"Baseline {number}: {exact_json.quote(one.aggregate_id)} already has another in this list."
            )
    return found


def _decide_again(policy: Policy, ids: list[str], behind: list[str], now: datetime) -> None:
    events = Event.objects.filter(aggregate_id__in=ids, fingerprint__isnull=False)
    baseline = Baseline.objects.filter(stream=policy.name, aggregate_id=OuterRef("aggregate_id"))
    covered = Exists(baseline.filter(epoch=OuterRef("epoch"), version__gte=OuterRef("version")))
    covered |= Exists(baseline.filter(epoch__gt=OuterRef("epoch")))  # type: ignore[assignment]
    RemovedEvent.objects.filter(covered, stream=policy.name, aggregate_id__in=ids).delete()
    tasks.requeue(policy.name, events.filter(covered, tasks.WAITING), now)
    tasks.requeue(policy.name, events.filter(~covered, state=State.STALE, reason=Staleness.BASELINE), now)
    # Those that a mistaken, higher baseline had covered are no longer in the state.
    counted = Q(state=State.APPLIED) | Q(state=State.STALE, reason__in=[Staleness.OLDER, Staleness.LOST_TIE])
    tasks.requeue(
        policy.name, events.filter(~covered, counted, version__isnull=False).exclude(aggregate_id__in=behind), now
    )
    if policy.ordering == "sequence" or partial.is_used(policy):
        Task.objects.bulk_create(Task(stream=policy.name, aggregate_id=id, trigger=Trigger.BASELINE) for id in behind)
        tasks.look_again(policy.name, ids)


def _correct_receivers(policy: Policy, ids: list[str], now: datetime) -> None:
    for destination in (one for one in policy.sends_to if one.send == "state"):
        sent = Delivery.objects.filter(stream=policy.name, destination=destination.name, sends_state=True)
        rows = Projection.objects.live(policy.name).filter(
            aggregate_id__in=sent.filter(aggregate_id__in=ids).values("aggregate_id")
        )
        heads = rows.values_list("aggregate_id", "epoch", "version", "revision")
        outbox.add_states(destination, [(id, Snapshot(e, v, r, b"", False, None)) for id, e, v, r in heads], now)


def _named(items: list[Item]) -> str:
    """The entry of a single one names its aggregate already."""
    if len(items) == 1:
        return f"version {items[0].version}" + (f" of epoch {items[0].epoch}" if items[0].epoch else "")
    ids = [item.aggregate_id for item in items]
    return ", ".join(ids[:20]) + (f" and {len(ids) - 20:,} more" if len(ids) > 20 else "")
