"""Says what a stream would make of the first messages in its source, and takes and stores none of them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from django.utils import timezone

from ingest.inbox.reader import events_of_message
from ingest.inbox.writer import Arrival
from ingest.sources.files import dedupe
from ingest.sources.files.dedupe import DedupeResult
from ingest.sources.files.imports import ImportCounts
from ingest.store import causes
from ingest.streams import Policy
from ingest.streams.config.sources import Incoming
from ingest.values import redrive_marks
from ingest.values.originals import REDRIVE_HEADER

MAX_CAUSES_SHOWN = 20
_HIDDEN = "[hidden: an error may quote what the stream's mask covers]"


def describe(policy: Policy, limit: int, has_tables: bool, force: bool = False) -> Iterator[str]:
    """Lines for a person. Raises `Unreachable`."""
    assert policy.source is not None
    risk = policy.source.risk_of_peeking(policy) if limit else None
    peek = policy.source.peek(policy, 0 if risk and not force else limit)
    waiting = "an unknown number of messages" if peek.depth is None else _messages(peek.depth)
    yield f"{policy.name}: {waiting} waiting in the {policy.source.title} {policy.source.origin}."
    if peek.first:
        yield from _outcomes(policy, peek.first, has_tables)
    if peek.caveat:
        yield peek.caveat
    if risk and peek.first:
        yield risk
    elif risk and not force and peek.depth != 0:
        yield f"They were only counted. {risk} To look at them in spite of that, add --force."


def _outcomes(policy: Policy, messages: Sequence[Incoming], has_tables: bool) -> Iterator[str]:
    now, counts = timezone.now(), ImportCounts()
    arrivals = [one for message in messages for one in events_of_message(policy, *message, now)]
    verdicts = dedupe.judge(policy, arrivals, now) if has_tables else [DedupeResult.NEW] * len(arrivals)
    letters: list[tuple[Arrival, str]] = []
    for arrival, verdict in zip(arrivals, verdicts, strict=True):
        fault = counts.add(arrival, verdict)
        if arrival.is_discarded:
            continue
        if verdict != DedupeResult.REPEAT and (error := arrival.death.error if arrival.death else fault and fault[1]):
            letters.append((arrival, error))
    yield f"Of the first {_messages(len(messages))}: {counts}."
    if letters:
        yield f"{_messages(len(letters))} would wait in the dead letters:"
        yield from _by_cause(policy, letters)
    marks = (message.headers.get(REDRIVE_HEADER, "") for message in messages)
    if policy.dead_on_arrival and (returned := sum(bool(redrive_marks.read(mark)) for mark in marks)):
        yield f"{returned:,} failed again after a redrive. Each would return to its letter, if this stream has it."
    if not has_tables:
        yield "Duplicates were not looked for, because the database has yet to be migrated."


def _by_cause(policy: Policy, letters: Sequence[tuple[Arrival, str]]) -> Iterator[str]:
    groups = Counter(
        (causes.pattern(error, one.event.id, one.event.aggregate_id), _origin(one)) for one, error in letters
    )
    for (error, origin), count in groups.most_common(MAX_CAUSES_SHOWN):
        yield f"{count:>7,}  {_HIDDEN if policy.mask else error}{origin}"
    if len(groups) > MAX_CAUSES_SHOWN:
        yield f"{'':>7}  and {len(groups) - MAX_CAUSES_SHOWN:,} more"


def _origin(arrival: Arrival) -> str:
    return f" (from {arrival.death.origin or 'an unknown origin'})" if arrival.death else ""


def _messages(count: int) -> str:
    return f"{count:,} message{'' if count == 1 else 's'}"
