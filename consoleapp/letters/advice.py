"""For each kind of dead letter: what went wrong, the likely fix, and what each action will do."""

from typing import NamedTuple

from ingest.aggregates.verdicts import EventVerdict
from ingest.models import Event
from ingest.values.exact_json import shorten
from ingest.values.lifecycle import Reason, State


class Cause(NamedTuple):
    what: str
    fix: str
    redrive: str


_ID_NAMES_THE_ENTITY = (
    "If the id names the entity and not the event, first read it from elsewhere: "
    """for Standard Webhooks, set fields = { id = 'headers."webhook-id"' }."""
)
_CAUSES: dict[str, Cause] = {
    Reason.VALIDATION_FAILED: Cause(
        "This event is not valid",
        "If the event is wrong, have the producer send a corrected one, then discard this. "
        "If the stream's fields or its projector are wrong, mend them, restart Inorder and redrive.",
        "Reads the stored bytes again under today's policy. If nothing has changed, it fails in the same way.",
    ),
    Reason.RETRIES_EXHAUSTED: Cause(
        "Every try to apply this event failed",
        "Mend the cause of the error, then redrive. Changed projector code needs a restart of Inorder first.",
        "Decides it again, with a fresh retry budget. It never puts an older version over a newer one.",
    ),
    Reason.GAP_TIMEOUT: Cause(
        "An earlier version never came",
        "Nothing is wrong with this event. Ask the producer to resend what is missing: "
        "it and this event are then applied with no further step. If it is lost for good, skip the gap.",
        "Parks it again with a new deadline. That helps only if the missing version is still to come.",
    ),
    Reason.ARRIVED_AFTER_SKIP: Cause(
        "This event came after its version was given up",
        "The aggregate's state was built without it. Redrive it, unless you have made up for it in another way.",
        "Rebuilds the aggregate's state from its history, with this event in its place.",
    ),
    Reason.VERSION_CONFLICT: Cause(
        "Two different events claim the same version",
        "Compare the two. Redrive this one if it is right, or discard it to keep the other. "
        "Then find out why the producer used a version twice.",
        "Makes this the event of its version, in place of the other.",
    ),
    Reason.VERSION_RESET: Cause(
        "The producer may have started counting again",
        "If the producer was restored or replaced, or its key moved to another Kafka partition, accept the reset. "
        "If only its clock is wrong, redrive.",
        "Says that this is no reset. A lower or repeated version changes nothing, and the hold is lifted.",
    ),
    Reason.ID_CONFLICT: Cause(
        "This id already belongs to an event with other content",
        "The producer reused an id, or changed the event between sends. "
        "Redrive it if it is a different event, or discard it if it only repeats the first. " + _ID_NAMES_THE_ENTITY,
        "Treats it as an event of its own, and decides it by its version. The first event keeps the id.",
    ),
    Reason.ERASED: Cause(
        "Its aggregate was erased",
        "There is nothing to do. Only its id is kept, so that a repeat is still known.",
        "It cannot be redriven: its content is gone.",
    ),
    Reason.WITHDRAWN: Cause(
        "This event was applied, then taken out again",
        "An admin discarded it, its aggregate was rebuilt without it, and it has since been restored. "
        "Redrive it to bring it back, or discard it to keep it out.",
        "Decides it again by its version. If it has a place in the aggregate's history, it takes that place back.",
    ),
}

# An `arrived_after_skip` with no history left around it. A redrive cannot help.
_LATE_BEYOND_HISTORY = Cause(
    "This event came after its version was given up, and too late to be put in",
    "The aggregate's state was built without it, and keep_for has removed the events around it, so the state cannot be "
    "rebuilt. Make up for it in another way, such as a new event from the producer, then discard it.",
    "",
)

_CONFLICT_BEYOND_HISTORY = Cause(
    "This event claims the version of one that is no longer kept",
    "keep_for has removed the other event, so the state cannot be rebuilt with this one in its place. "
    "If this one is right, make up for it in another way, such as a new event from the producer. Then discard it.",
    "",
)
BEYOND_HISTORY: dict[str, Cause] = {
    Reason.ARRIVED_AFTER_SKIP: _LATE_BEYOND_HISTORY,
    Reason.VERSION_CONFLICT: _CONFLICT_BEYOND_HISTORY,
}
# A `version_conflict` whose rival has gone since.
_UNCONTESTED = Cause(
    "The event that this one was in conflict with has been discarded",
    "No event holds this version now. Redrive this one if it is right, or discard it to go without the version.",
    "Makes this the event of its version.",
)

# What went wrong and the likely fix, said of a whole group.
_GROUPS: dict[str, tuple[str, str]] = {
    Reason.VALIDATION_FAILED: (
        "These events are not valid",
        "Mend the fields or projector and redrive, or have corrected ones sent and discard these.",
    ),
    Reason.RETRIES_EXHAUSTED: (
        "Every try to apply these events failed",
        "Mend the cause of the error, then redrive. Changed projector code needs a restart first.",
    ),
    Reason.GAP_TIMEOUT: (
        "An earlier version never came",
        "These events are good. Have what is missing resent, or skip their gaps if it is lost.",
    ),
    Reason.ARRIVED_AFTER_SKIP: (
        "These came after their versions were given up",
        "Redrive them to rebuild each state with the event in its place, unless you have made up for them otherwise. "
        "One whose neighbours keep_for has removed can only be discarded.",
    ),
    Reason.VERSION_CONFLICT: (
        "Different events claim the same version",
        "Open one and compare it with its rival. Redrive those that are right, and discard the others.",
    ),
    Reason.VERSION_RESET: (
        "The producer may have started counting again",
        "Accept them if it was restored or replaced. If only its clock is wrong, open the group to redrive them.",
    ),
    Reason.ERASED: ("Their aggregates were erased", "There is nothing to do. Only their ids are kept."),
    Reason.ID_CONFLICT: (
        "These ids already belong to events with other content",
        "Redrive them if they are different events or corrections. Discard them if they only repeat the first. "
        + _ID_NAMES_THE_ENTITY,
    ),
    Reason.WITHDRAWN: (
        "These were applied, taken out again, and restored",
        "Redrive them to bring them back, or discard them to keep them out.",
    ),
}


def of_letter(reason: str, *, is_vacant: bool = False) -> Cause:
    return _UNCONTESTED if reason == Reason.VERSION_CONFLICT and is_vacant else _CAUSES[reason]


def of_group(reason: str) -> tuple[str, str]:
    return _GROUPS[reason]


def of_discard(
    reason: str, verdict: EventVerdict, correction: Event | None, *, gives_up_version: bool, holds: bool
) -> str:
    if correction:
        return f"Its correction, event {shorten(correction.external_id)}, then counts in its place."
    if gives_up_version:
        return "Gives up this version: later versions are applied without it."
    if reason == Reason.VERSION_CONFLICT:
        if verdict.holder and verdict.holder.state in (State.DEAD, State.RETRYING):
            return "The other event keeps the version, although it has failed. To let this one count, discard that one."
        outcome = "No event is left for this version" if verdict.is_vacant else "The other event keeps the version"
        return f"{outcome}{', and what this one held is released' if holds else ''}."
    if reason == Reason.VERSION_RESET:
        return "Only lifts the hold. If the counter did start again, the next event is caught as a reset or a conflict."
    return "It is never applied, and no aggregate's state changes."
