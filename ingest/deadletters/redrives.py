"""What a redrive does to dead events of one stream."""

from collections.abc import Sequence

from django.utils import timezone

from ingest.deadletters import reasons, steps
from ingest.inbox import entries
from ingest.inbox.writer import id_conflict_error
from ingest.models import Event, OperatorDecision
from ingest.store import moves, stored_fields, tasks
from ingest.streams import Policy, configuration
from ingest.streams.reading import Reading
from ingest.values.lifecycle import Outcome, Reason, Staleness, State, Trigger


def redrive(events: list[Event], actor: str) -> None:
    policy = configuration().streams[events[0].stream]
    today = stored_fields.read_again(policy, events)
    owners = other_owners(policy, events, today)
    settled, reopened = [], []
    for event in events:
        found, owner = today[event.pk], owners.get(event.pk)
        if found.error:
            # An invalid event must not apply when its gap fills. Any other reason still holds, and stays.
            reason = Reason.VALIDATION_FAILED if event.reason in reasons.WAITS_FOR_GAP else event.reason
            settled.append((event, State.DEAD, reason, Outcome.VALIDATION_FAILED, found.error))
        elif owner and owner.fingerprint == found.fingerprint:
            detail = f"Event {found.id} has been received again since, and was taken then."
            settled.append((event, State.STALE, Staleness.REPEAT, Outcome.STALE, detail))
        elif owner:
            settled.append((event, State.DEAD, Reason.ID_CONFLICT, Outcome.ID_CONFLICT, id_conflict_error(found.id)))
        else:
            reopened.append(event)
    conflicting = [event for event, _, reason, outcome, _ in settled if outcome == Outcome.ID_CONFLICT]
    _update_fields(policy, [*reopened, *conflicting], today)
    verdicts = [steps.verdict(*row[:4], Trigger.REDRIVE, row[4]) for row in settled]
    errors = {event.pk: event.error for event in events}
    # A letter that keeps its reason keeps the error that goes with it.
    steps.settle(policy.name, [v if v.reason == v.outcome else v._replace(error=errors[v.event_pk]) for v in verdicts])
    steps.decide(OperatorDecision.Kind.CHOOSE, chosen_by_redrive(reopened), actor)
    steps.decide(OperatorDecision.Kind.NO_RESET, [e for e in reopened if e.reason in reasons.IS_RESET], actor)
    moves.reopen(policy.name, reopened, timezone.now())
    tasks.decide_again(reopened, read_under=policy.reading_digest)


def other_owners(policy: Policy, events: Sequence[Event], today: dict[int, Reading]) -> dict[int, entries.Entry]:
    """An invalid event claimed no id. It must now, or a corrected resend and this redrive would both apply."""
    claims = [
        (entries.Key(found.id), found.fingerprint, event.pk)
        for event in events
        if (found := today[event.pk]).fingerprint and needs_claim(event, found)
    ]
    owners = entries.claim(policy, claims, timezone.now())
    return {pk: owners[key] for key, _, pk in claims if owners[key].event_pk != pk}


def needs_claim(event: Event, today: Reading) -> bool:
    """An `id_conflict` is redriven as an event of its own, so it needs none while it keeps its id."""
    return not event.fingerprint or event.external_id != today.id


def chosen_by_redrive(events: Sequence[Event]) -> list[Event]:
    """Those that a redrive makes the event of their version: a conflict, or a correction under the same id."""
    same_version = steps.same_version(
        [e for e in events if e.reason == Reason.ID_CONFLICT and isinstance(e.version, int)]
    )
    return [
        event
        for event in events
        if (event.reason == Reason.VERSION_CONFLICT and event.version is not None)
        or any(
            one.external_id == event.external_id and one.state == State.DEAD and one.reason in reasons.IS_FAILURE
            for one in same_version[event.pk]
        )
    ]


def _update_fields(policy: Policy, events: list[Event], today: dict[int, Reading]) -> None:
    left = {event.aggregate_id for event in events if event.aggregate_id not in ("", today[event.pk].aggregate_id)}
    tasks.look_again(policy.name, left)
    changed = [e for e in events if stored_fields.take_fields(e, today[e.pk]) or e.external_id != today[e.pk].id]
    for event in changed:
        event.external_id = today[event.pk].id
    stored_fields.save_fields(changed)
