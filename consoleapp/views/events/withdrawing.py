"""Discarding an event that has been applied."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from consoleapp.access.roles import Role, needs
from consoleapp.presentation.streams import stoppages
from consoleapp.views.actions import act
from consoleapp.views.screens import Screen, screen
from ingest.models import Event
from ingest.recovery import corrections
from ingest.values.lifecycle import State


@needs(Role.ADMIN)
@screen
def confirm(screen: Screen, pk: int) -> HttpResponse:
    applied = get_object_or_404(Event, pk=pk)
    if applied.state != State.APPLIED:
        return redirect("console:event", pk)
    return screen.show("event/withdraw", "events", event=applied)


@needs(Role.ADMIN)
@require_POST
def withdraw(request: HttpRequest, pk: int) -> HttpResponse:
    outlook = stoppages.outlook(get_object_or_404(Event, pk=pk).stream, "Its outcome shows below.")
    is_over = act(request, corrections.withdraw, pk, f"It is to be taken out. {outlook}")
    return redirect("console:event" if is_over else "console:confirm-withdraw", pk)
