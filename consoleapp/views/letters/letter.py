"""The actions on one letter. Its page is its event's or its delivery's."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from consoleapp.access.roles import Role, needs
from consoleapp.presentation import destinations
from consoleapp.presentation.streams import stoppages
from consoleapp.views.actions import act
from consoleapp.views.destinations import delivery
from consoleapp.views.events import event
from consoleapp.views.screens import Screen, screen
from ingest.models import Delivery, Event, Letter
from ingest.recovery import letters as recovery
from ingest.values.lifecycle import State


def letter(request: HttpRequest, pk: int) -> HttpResponse:
    view = delivery.delivery if Delivery.objects.filter(pk=pk).exists() else event.event
    return view(request, pk=pk, section="letters")


@require_POST
def redrive(request: HttpRequest, pk: int) -> HttpResponse:
    letter = get_object_or_404(Letter, pk=pk)

    def outlook() -> str:
        if letter.destination:
            return destinations.outlook(letter.destination)
        return stoppages.outlook(letter.stream, "Its outcome shows below.")

    act(request, recovery.redrive, pk, lambda _: f"Redriven. {outlook()}")
    return redirect("console:letter", pk)


@needs(Role.OPERATOR)
@screen
def confirm_discard(screen: Screen, pk: int) -> HttpResponse:
    letter = get_object_or_404(Letter, pk=pk)
    if letter.state != State.DEAD:
        return redirect("console:letter", pk)
    standing = delivery.standing(delivery.find(pk)) if letter.destination else event.standing(Event.objects.get(pk=pk))
    return screen.show("letters/discard", "letters", letter=letter, **standing)


@require_POST
def discard(request: HttpRequest, pk: int) -> HttpResponse:
    is_over = act(request, recovery.discard, get_object_or_404(Letter, pk=pk).pk, "Discarded.")
    return redirect("console:letter" if is_over else "console:confirm-discard", pk)


@require_POST
def restore(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, recovery.restore, get_object_or_404(Letter, pk=pk).pk, "Restored. It is a dead letter again.")
    return redirect("console:letter", pk)
