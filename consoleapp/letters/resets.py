"""Accepting a version reset."""

from datetime import UTC, datetime
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from consoleapp.streams import stoppages
from consoleapp.ui.actions import act
from consoleapp.ui.screens import Screen, screen
from ingest.deadletters import letters, resets
from ingest.models import Event, Projection, RemovedEvent
from ingest.streams import configuration
from ingest.values.errors import BadRequest, Conflict

Side = Event | Projection | RemovedEvent


class Contradiction(NamedTuple):
    # In occurred time. One is the letter. The other is its applied rival, the current event or the projection.
    earlier: Side
    later: Side
    boundary: datetime


def contradiction(letter: Event) -> Contradiction | None:
    """None unless the letter can be accepted as a reset."""
    if letters.obstacle("accept_reset", letter):
        return None
    try:
        boundary = resets.default_boundary(letter)
    except Conflict:
        return None
    other, is_later = _other_side(letter), letter.occurred_at is not None and letter.occurred_at > boundary
    return Contradiction(other, letter, boundary) if is_later else Contradiction(letter, other, boundary)


def _other_side(letter: Event) -> Side:
    other = resets.contradicted(letter)
    assert other is not None
    return (Event.objects.filter(pk=other.event_id or 0).first() if isinstance(other, Projection) else None) or other


@screen
def confirm(screen: Screen, pk: int) -> HttpResponse:
    return _form(screen, get_object_or_404(Event, pk=pk))


@require_POST
def accept(request: HttpRequest, pk: int) -> HttpResponse:
    def at_its_boundary(pk: int, actor: str, note: str) -> None:
        letters.accept_reset(pk, actor, note, _moment(request.POST.get("boundary", "").strip()))

    letter = get_object_or_404(Event, pk=pk)
    outlook = stoppages.outlook(letter.stream, "This event's outcome shows below.")
    if act(request, at_its_boundary, pk, f"The reset is accepted. {outlook}"):
        return redirect("console:letter", pk)
    return _form(Screen(request), letter)


def _form(screen: Screen, letter: Event) -> HttpResponse:
    if (reset := contradiction(letter)) is None:
        return redirect("console:letter", letter.pk)
    policy = configuration().streams[letter.stream]
    return screen.show("letters/accept_reset", "letters", event=letter, reset=reset, policy=policy)


def _moment(text: str) -> datetime | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text.removesuffix("UTC").strip())
    except ValueError:
        raise BadRequest("Write the boundary as a time, such as 2026-03-01 14:30:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
