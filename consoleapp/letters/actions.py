"""The actions on one letter. Its page is its event's or its delivery's."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from consoleapp.access.roles import Role, needs
from consoleapp.destinations import delivery, sentences
from consoleapp.events import views
from consoleapp.streams import stoppages
from consoleapp.ui import payloads
from consoleapp.ui.actions import act
from consoleapp.ui.screens import Screen, screen
from ingest.deadletters import edits
from ingest.deadletters import letters as recovery
from ingest.models import Delivery, Event, Letter
from ingest.values.errors import BadRequest, Conflict
from ingest.values.lifecycle import State


def letter(request: HttpRequest, pk: int) -> HttpResponse:
    view = delivery.delivery if Delivery.objects.filter(pk=pk).exists() else views.event
    return view(request, pk=pk, section="letters")


@require_POST
def redrive(request: HttpRequest, pk: int) -> HttpResponse:
    letter = get_object_or_404(Letter, pk=pk)

    def outlook() -> str:
        if letter.destination:
            return sentences.outlook(letter.destination)
        return stoppages.outlook(letter.stream, "Its outcome shows below.")

    act(request, recovery.redrive, pk, lambda _: f"Redriven. {outlook()}")
    return redirect("console:letter", pk)


@needs(Role.OPERATOR)
@screen
def confirm_discard(screen: Screen, pk: int) -> HttpResponse:
    letter = get_object_or_404(Letter, pk=pk)
    if letter.state != State.DEAD:
        return redirect("console:letter", pk)
    standing = delivery.standing(delivery.find(pk)) if letter.destination else views.standing(Event.objects.get(pk=pk))
    return screen.show("letters/discard", "letters", letter=letter, **standing)


@require_POST
def discard(request: HttpRequest, pk: int) -> HttpResponse:
    is_over = act(request, recovery.discard, get_object_or_404(Letter, pk=pk).pk, "Discarded.")
    return redirect("console:letter" if is_over else "console:confirm-discard", pk)


@require_POST
def restore(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, recovery.restore, get_object_or_404(Letter, pk=pk).pk, "Restored. It is a dead letter again.")
    return redirect("console:letter", pk)


# Encoded as a form, it must stay within what Django reads of a request.
LARGEST_EDITED = 256 * 1024


@needs(Role.ADMIN)
@screen
def editor(screen: Screen, pk: int) -> HttpResponse:
    original = get_object_or_404(Event, pk=pk)
    if original.state != State.DEAD:
        return redirect("console:letter", pk)
    body = payloads.editable(bytes(original.payload.body)) if original.size <= LARGEST_EDITED else None
    return screen.show("letters/edit", "letters", event=original, body=body, largest=LARGEST_EDITED)


@needs(Role.ADMIN)
@require_POST
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    original = get_object_or_404(Event, pk=pk)
    # A browser sends every line end as CRLF.
    body = request.POST.get("body", "").replace("\r\n", "\n")
    try:
        copy = edits.edit(pk, body.encode(), request.user.get_username(), request.POST.get("note", ""))
    except (BadRequest, Conflict) as error:
        messages.error(request, f"Nothing was changed. {error}")
        return Screen(request).show("letters/edit", "letters", event=original, body=body)
    messages.success(request, "This is the edited copy. Its outcome shows below.")
    return redirect("console:letter", copy.pk)
