"""Says what storing would make of each of a file's events, for real and dry runs alike.

An import passes over repeats and does not record them: reading a file again is no new delivery by the sender.
For the same reason it knows a repeat however long ago `dedupe_for` forgot the id.
"""

import sqlite3
from collections.abc import Iterable
from datetime import datetime
from enum import Enum, auto

from ingest.inbox import accept, entries, format1
from ingest.inbox.entries import Key, Owner
from ingest.inbox.writer import Arrival
from ingest.streams import Policy


class DedupeResult(Enum):
    NEW = auto()
    REPEAT = auto()
    CONFLICT = auto()


class DryRun:
    """The keys that a dry run would have claimed so far. In a temporary file, to keep memory flat."""

    def __init__(self) -> None:
        self._store = sqlite3.connect("")
        self._store.execute("CREATE TABLE claim (id, variant, fingerprint, PRIMARY KEY (id, variant)) WITHOUT ROWID")

    def owners(self, keys: Iterable[Key], now: datetime) -> dict[Key, Owner]:
        find = "SELECT fingerprint FROM claim WHERE id = ? AND variant = ?"
        return {key: Owner(0, found, now) for key in keys for (found,) in self._store.execute(find, key)}

    def claim(self, claimed: dict[Key, Owner]) -> None:
        rows = ((*key, owner.fingerprint) for key, owner in claimed.items())
        self._store.executemany("INSERT OR REPLACE INTO claim VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        self._store.close()


def judge(policy: Policy, arrivals: list[Arrival], now: datetime, dry_run: DryRun | None = None) -> list[DedupeResult]:
    """Writes nothing. Sets `pk` on each repeat of a stored event."""
    accept.mark_erased(policy, arrivals)
    keys = {key for one in arrivals for key in (accept.key_of(one), accept.content_key(one))}
    owners = entries.owners(policy.name, keys) | (dry_run.owners(keys, now) if dry_run else {})
    _allow_for_other_fields(policy, arrivals, owners)
    claimed: dict[Key, Owner] = {}
    verdicts = []
    for one in arrivals:
        key, content, fingerprint = accept.key_of(one), accept.content_key(one), accept.fingerprint_of(one)
        owner = owners.get(key)
        same = owner if owner and accept.repeats(policy, one, owner.fingerprint) else owners.get(content)
        if policy.dedupe_for:
            # As `remember` will.
            owners[content] = claimed[content] = same or Owner(0, fingerprint, now)
        if same:
            one.pk = same.event_pk
            verdicts.append(DedupeResult.REPEAT)
            continue
        is_taken = owner and not (policy.dedupe_for and owner.received_at <= now - policy.dedupe_for)
        verdicts.append(DedupeResult.CONFLICT if is_taken and not one.is_erased else DedupeResult.NEW)
        owners[content if is_taken else key] = claimed[content if is_taken else key] = Owner(0, fingerprint, now)
    if dry_run:
        dry_run.claim(claimed)
    return verdicts


def remember(policy: Policy, arrivals: list[Arrival], now: datetime) -> None:
    """Under `dedupe_for` an id may pass to another event. A key made of its content never does."""
    if policy.dedupe_for:
        format1.follow_erasures(policy, arrivals)
        accept.mark_erased(policy, arrivals)
        known = (one for one in arrivals if one.pk and one.event.fingerprint)
        wanted = {accept.content_key(one): one.pk for one in known}
        missing = wanted.keys() - entries.owners(policy.name, wanted).keys()
        entries.claim(policy, [(key, key.variant, wanted[key]) for key in missing], now)


def _allow_for_other_fields(policy: Policy, arrivals: list[Arrival], owners: dict[Key, Owner]) -> None:
    """As at intake, a repeat is no conflict just because `fields` have changed since the original came."""
    contested = []
    for one in arrivals:
        owner = owners.get(accept.key_of(one))
        if owner and owner.event_pk and one.event.fingerprint and owner.fingerprint != one.event.fingerprint:
            one.pk = owner.event_pk
            contested.append(one)
    different = set(map(id, accept.still_different(policy, contested)))
    for one in contested:
        if id(one) not in different:
            owners.setdefault(accept.content_key(one), owners[accept.key_of(one)])
