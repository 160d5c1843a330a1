"""Erasing an aggregate."""

from functools import partial

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from consoleapp.access.roles import Role, needs
from consoleapp.aggregates.views import aggregate_id
from consoleapp.ui.actions import act
from consoleapp.ui.links import aggregate_url
from consoleapp.ui.screens import Screen, screen
from consoleapp.ui.words import counted
from ingest.erasure import erasures
from ingest.models import Stream


@needs(Role.ADMIN)
@screen
def confirm(screen: Screen, name: str) -> HttpResponse:
    get_object_or_404(Stream, name=name)
    return screen.show("aggregate/erase", "aggregate", name=name, id=aggregate_id(screen.request))


@needs(Role.ADMIN)
@require_POST
def erase(request: HttpRequest, name: str) -> HttpResponse:
    get_object_or_404(Stream, name=name)
    id = aggregate_id(request)
    if not request.POST.get("sure"):
        messages.error(request, "Nothing was erased. Tick the box to confirm.")
    elif act(request, partial(erasures.erase, name), id, _outcome):
        return redirect(aggregate_url(name, id))
    return redirect(aggregate_url(name, id, "confirm-erase"))


def _outcome(erased: erasures.Erased) -> str:
    if count := erased.events_erased:
        return f"Erased {counted(count, 'event')}."
    return "Erased 0 events: this id had none left to erase, so check its spelling. Its later events will be erased."
