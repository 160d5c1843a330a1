"""Keeps what an upgrade changes from counting as a change of policy."""

import logging
from typing import Any

from django.utils import timezone

from ingest.models import PolicyChange, Stream, Task
from ingest.models.upgrades import Upgrade
from ingest.store import exclusion
from ingest.streams import Policy, configuration, format1
from ingest.upgrade import steps

logger = logging.getLogger(__name__)

KEEPS_DEFAULT_EPOCH = (
    f"has stored epochs from {format1.EPOCH}, and goes on reading them there. "
    f'Add fields.epoch = "{format1.EPOCH}" to its table, which is no change of policy.'
)


def carry_forward(upgrade: Upgrade, policy: Policy) -> Stream:
    """At each activation, before the stored policy is compared with `policy`."""
    if upgrade.started_at is None:
        _start(policy)
    if policy.name in configuration().with_default_epoch:
        logger.warning("%s %s", policy.name, KEEPS_DEFAULT_EPOCH)
    elif upgrade.keeps_default_epoch:
        Upgrade.objects.filter(pk=upgrade.pk).update(keeps_default_epoch=False)
    return Stream.objects.get(name=policy.name)


def _start(policy: Policy) -> None:
    exclusion.keep_replays_still(policy.name)
    stream, now = exclusion.keep_workers_out(policy.name), timezone.now()
    last = PolicyChange.objects.filter(stream=policy.name).order_by("pk").last()
    if policy.fields.epoch == format1.EPOCH:
        # Format 1 read it there without being told.
        stream.order["fields.epoch"] = stream.order["fields.epoch"] or format1.EPOCH
        for stored in (stream.policy, *([last.policy] if last else [])):
            stored["fields"]["epoch"] = stored["fields"]["epoch"] or format1.EPOCH
    stream.order = policy.order | stream.order
    today = policy.model_dump(mode="json")
    destinations = {one.name: one.model_dump(mode="json") for one in policy.destinations}
    if last and last.policy["destinations"].keys() == destinations.keys():
        _take_as_unchanged(last, today | {"destinations": destinations})
    if policy.fields.in_format_1:
        # Workers read what waits again.
        Task.objects.filter(stream=policy.name).exclude(event=None).update(read_under=0)
        stream.read_under = 0
        steps.begin(stream)
    else:
        Upgrade.objects.filter(stream=policy.name).update(finished_at=now)
    stream.save()
    Upgrade.objects.filter(stream=policy.name).update(started_at=now)


def _take_as_unchanged(last: PolicyChange, today: dict[str, Any]) -> None:
    """The policy's history shows what users changed, and not the keys that a release added."""
    if _has_only_new_keys(last.policy, today):
        last.policy = today
    last.save()


def _has_only_new_keys(stored: Any, today: Any) -> bool:
    if isinstance(stored, dict) and isinstance(today, dict):
        return all(key in today and _has_only_new_keys(value, today[key]) for key, value in stored.items())
    return bool(stored == today)
