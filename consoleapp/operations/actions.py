"""Making, starting, pausing and cancelling a bulk operation."""

from datetime import timedelta

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from consoleapp.hosting.templates import render
from consoleapp.letters import filters
from consoleapp.operations.views import timed_out
from consoleapp.ui.actions import act, rate_of
from ingest.deadletters import reasons
from ingest.deadletters.selection import MOST_IDS, Selection
from ingest.models import Operation
from ingest.operations import control
from ingest.operations.words import Action
from ingest.values import durations
from ingest.values.lifecycle import GapState


@require_POST
def new(request: HttpRequest) -> HttpResponse:
    try:
        if (action := request.POST.get("action", "")) not in list(Action):
            raise BadRequest(f"action must be one of {', '.join(Action)}.")
        selection = filters.read(request, request.POST)
    except BadRequest as error:
        return render(request, "400.html", {"problem": error}, status=400)
    try:
        extend_by = durations.parse(request.POST.get("extend_by", "").strip()) if action == Action.EXTEND else None
    except ValueError:
        return _back(request, Action.EXTEND, "Say how long to extend by, with a unit: 30s, 5m, 2h or 7d.")
    return _preview(request, Action(action), selection, extend_by)


@require_POST
def skip_instead(request: HttpRequest, pk: int) -> HttpResponse:
    """Previews a skip of the gaps behind which a discard's letters timed out."""
    letters = timed_out(get_object_or_404(Operation, pk=pk))
    behind = letters.filter(stream=OuterRef("stream"), aggregate_id=OuterRef("aggregate_id"))
    ids = list(Selection().gaps().filter(Exists(behind)).order_by("pk").values_list("pk", flat=True)[: MOST_IDS + 1])
    if len(ids) > MOST_IDS:
        messages.warning(request, f"These are the {MOST_IDS:,} oldest of their gaps. Parked can skip all at once.")
    return _preview(request, Action.SKIP, Selection(ids=ids[:MOST_IDS]))


@require_POST
def start(request: HttpRequest, pk: int) -> HttpResponse:
    def at_its_rate(pk: int, actor: str, note: str) -> None:
        control.start(pk, actor, note, rate_of(request))

    act(request, at_its_rate, get_object_or_404(Operation, pk=pk).pk, "")
    return redirect("console:operation", pk)


@require_POST
def pause(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, control.pause, get_object_or_404(Operation, pk=pk).pk, "")
    return redirect("console:operation", pk)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, control.cancel, get_object_or_404(Operation, pk=pk).pk, "")
    return redirect("console:operation", pk)


def _preview(request: HttpRequest, action: Action, selection: Selection, by: timedelta | None = None) -> HttpResponse:
    state = "discarded" if action == Action.RESTORE else "dead"
    if not (selection.gaps() if action.is_on_gaps else selection.letters(state)).exists():  # type: ignore[arg-type]
        return _back(request, action, f"There is nothing to {action.partition('_')[0]}. {_why_none(action, selection)}")
    if action == Action.ACCEPT_RESET and not selection.letters().filter(reason__in=reasons.IS_RESET).exists():
        return _back(request, action, "There is nothing to accept. None of these is a version reset.")
    return redirect(
        "console:operation", control.create(action, selection, request.user.get_username(), extend_by=by).pk
    )


def _why_none(action: Action, selection: Selection) -> str:
    if selection.ids == []:
        return "Tick some rows first."
    if action.is_on_gaps and selection.unclosed_gaps().filter(state=GapState.HELD).exists():
        return "What is parked is held by a failed event, a conflict or a reset. Redrive or discard that."
    if action.is_on_gaps and selection.unclosed_gaps().exists():
        return "These gaps are being skipped already."
    return "They have all changed since the page was shown."


def _back(request: HttpRequest, action: Action, problem: str) -> HttpResponse:
    messages.warning(request, problem)
    if url_has_allowed_host_and_scheme(came_from := request.headers.get("Referer", ""), request.get_host()):
        return redirect(came_from)
    return redirect("console:parked" if action.is_on_gaps else "console:letters")
