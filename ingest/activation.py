"""Makes the streams file the active policy, which PostgreSQL holds. A process with any other claims nothing."""

import logging
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from ingest import audit
from ingest.completeness.catch_up import periods
from ingest.db import sql
from ingest.destinations import outbox
from ingest.keys import backfill
from ingest.models import Delivery, DeliveryPace, Destination, Gap, PolicyChange, Projection, Replay, Stream, upgrades
from ingest.models.replays import ReplayStatus
from ingest.models.upgrades import Upgrade
from ingest.models.work import StreamRemoval
from ingest.policies import stored_policies
from ingest.replay import cleanup
from ingest.store import locks, revisions, rollbacks, tasks, wake
from ingest.streams import ConfigError, Policy, configuration
from ingest.streams.config.destination import DestinationPolicy
from ingest.upgrade import streams

logger = logging.getLogger(__name__)

# Each stream's policy as the database keeps it.
_Dumps = Mapping[str, dict[str, Any]]


@transaction.atomic
def activate() -> None:
    """Its statements grow in number only with what has changed."""
    sql.lock("activation")  # so no other adds a row between these reads and writes
    rollbacks.check()  # from now on, a copy of this database can be told from it
    upgrades.upgraded_streams.cache_clear()
    upgrades.load_default_epochs()
    cleanup.outdate_other_code()
    policies = dict(sorted(configuration().streams.items()))
    dumps = {name: policy.model_dump(mode="json") for name, policy in policies.items()}
    stored = Stream.objects.in_bulk()
    removed_up_to = _removed_up_to(policies)
    new = {name: policy for name, policy in policies.items() if name not in stored}
    if new:
        _add_streams(new.values(), dumps, removed_up_to)
    if kept := [name for name in policies if name in stored]:
        upgraded = Upgrade.objects.in_bulk()
        for name in kept:
            stream = streams.carry_forward(upgraded[name], policies[name]) if name in upgraded else stored[name]
            _activate_stream(stream, policies[name], dumps[name])
    _note_changes(policies, dumps)
    _mark_removed(stored.values(), policies)
    _activate_destinations(configuration().destinations)
    periods.activate(policies.values())
    # Last, since an erasure or `keep_for` may wait for these rows while it holds a stream's or a destination's.
    backfill.activate(policies.values(), set(new))


def _add_streams(policies: Iterable[Policy], dumps: _Dumps, removed_up_to: Mapping[str, int]) -> None:
    # A receiver may hold the revisions of an earlier stream of the same name.
    floor = revisions.floor_of_new_stream()
    Stream.objects.bulk_create(
        Stream(
            name=policy.name,
            policy=dumps[policy.name],
            digest=policy.digest,
            activated_at=timezone.now(),
            read_under=policy.reading_digest,
            order=policy.order,
            revision_floor=max(floor, removed_up_to.get(policy.name, 0)),
        )
        for policy in policies
    )


def _activate_stream(stream: Stream, policy: Policy, dump: dict[str, Any]) -> None:
    if stream.digest != policy.digest:
        locks.keep_replays_still(stream.name)
        _change(locks.keep_workers_out(stream.name), policy)
    if (stream.digest, stream.policy) != (policy.digest, dump):
        Stream.objects.filter(name=stream.name).update(policy=dump, digest=policy.digest, activated_at=timezone.now())


def _mark_removed(stored: Collection[Stream], named: Collection[str]) -> None:
    if back := [stream.name for stream in stored if stream.is_removed and stream.name in named]:
        Stream.objects.filter(name__in=back).update(is_removed=False)
        _removed_up_to(back)  # only now, since a removal may have begun before these rows were locked
    if gone := [stream.name for stream in stored if not stream.is_removed and stream.name not in named]:
        Stream.objects.filter(name__in=gone).update(is_removed=True)


def _removed_up_to(names: Collection[str]) -> dict[str, int]:
    """The highest revision of each removed stream that had one of these names."""
    removals = StreamRemoval.objects.filter(stream__in=list(names)).order_by("stream")
    if name := next((removal.stream for removal in removals if removal.finished_at is None), None):
        raise ConfigError(f"[streams.{name}]: its rows are partly deleted. Run `remove_stream {name}` to finish that.")
    return {removal.stream: removal.revision_floor for removal in removals}


def _activate_destinations(destinations: Mapping[str, DestinationPolicy]) -> None:
    rows = {row.name: row for row in Destination.objects.order_by("name").select_for_update()}
    for name in sorted(rows.keys() & destinations.keys()):
        _activate_destination(rows[name], destinations[name])
    Destination.objects.bulk_create(
        Destination(name=name, stream=new.stream, policy=new.stored, digest=new.digest)
        for name, new in destinations.items()
        if name not in rows
    )
    if gone := [name for name, row in rows.items() if not row.removed_at and name not in destinations]:
        Destination.objects.filter(name__in=gone).update(removed_at=timezone.now())


def _activate_destination(row: Destination, destination: DestinationPolicy) -> None:
    name, stream = destination.name, destination.stream
    active = {"stream": stream, "policy": destination.stored, "digest": destination.digest}
    if row.stream != stream and Delivery.objects.filter(destination=name, state__in=outbox.UNFINISHED).exists():
        raise ConfigError(
            f"[destinations.{name}] stream: it still has unfinished deliveries of {row.stream}. "
            "Let those finish or discard them, or give the destination a new name."
        )
    if row.digest != destination.digest:
        # These waits were for the old rate and the old receiver.
        active |= {"quiet_until": None}
        DeliveryPace.objects.filter(destination=name).delete()
    if row.removed_at:
        resends = destination.send == "state" and configuration().streams[stream].mode != "observe"
        active |= {"removed_at": None, "resend_from": "" if resends else None}
        _tell_of_return(destination, row.removed_at, resends)
    if any(getattr(row, key) != value for key, value in active.items()):
        Destination.objects.filter(name=name).update(**active)


def _tell_of_return(destination: DestinationPolicy, since: datetime, resends: bool) -> None:
    is_state = destination.send == "state"
    by_hand = "Resend its state once the stream is enforced." if is_state else "Backfill them with a replay."
    news = f"{destination.name} was not in the streams file from {since:%F %R} UTC, and missed that time's events. "
    news += "All state is being sent again." if resends else by_hand
    logger.warning(news)
    audit.record("Inorder", "returned", news, stream=destination.stream, destination=destination.name)


def _change(stream: Stream, policy: Policy) -> None:
    if stream.read_under != policy.reading_digest:
        # Even if this change is undone, some events may have been read under it.
        Stream.objects.filter(name=stream.name).update(read_under=0)
    unsettled = stream.order != policy.order
    if unsettled and not (policy.projector_name and Projection.objects.live(stream.name).exists()):
        stored_policies.settle(policy)
    else:
        Stream.objects.filter(name=stream.name).update(unsettled=unsettled)
    if stream.policy["on_gap_timeout"] != policy.on_gap_timeout:
        open_gaps = Gap.objects.filter(stream=stream.name, closed_at=None)
        tasks.look_again(stream.name, open_gaps.values_list("aggregate_id", flat=True))
    # A worker then finds them outdated.
    Replay.objects.filter(stream=stream.name, status=ReplayStatus.DONE).update(due_at=timezone.now())
    wake.on_commit()


def _note_changes(policies: Mapping[str, Policy], dumps: _Dumps) -> None:
    last = dict(PolicyChange.objects.order_by("stream", "-pk").distinct("stream").values_list("stream", "policy"))
    wholes = {
        name: dumps[name] | {"destinations": {one.name: one.stored for one in policy.destinations}}
        for name, policy in policies.items()
    }
    PolicyChange.objects.bulk_create(
        PolicyChange(stream=name, policy=whole, at=timezone.now())
        for name, whole in wholes.items()
        if last.get(name) != whole
    )
