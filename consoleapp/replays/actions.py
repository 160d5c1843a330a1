"""Starting, cancelling, promoting and dropping a replay, and resending what it changed."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from consoleapp.access.roles import Role, needs
from consoleapp.replays import sentences
from consoleapp.replays.views import state_destinations
from consoleapp.ui.actions import act, rate_of
from consoleapp.ui.screens import Screen, policy_of, screen
from ingest.models import Destination, Replay, Stream
from ingest.models.replays import ReplayStatus
from ingest.replay import control
from ingest.streams import configuration
from ingest.values.errors import BadRequest, Conflict


@screen
def new(screen: Screen) -> HttpResponse:
    return _form(screen, screen.stream or next(iter(configuration().streams), ""))


@require_POST
def start(request: HttpRequest, name: str) -> HttpResponse:
    form, actor = request.POST, request.user.get_username()
    destination, effects = form.get("destination", "").strip(), form.get("effects", control.SUPPRESS)
    try:
        replay = control.start(name, destination, actor, form.get("note", ""), rate_of(request), effects)
    except (BadRequest, Conflict) as error:
        messages.error(request, f"Nothing was started. {error}")
        return _form(Screen(request), name)
    return redirect("console:replay", replay.pk)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, control.cancel, get_object_or_404(Replay, pk=pk).pk, "")
    return redirect("console:replay", pk)


@require_POST
def drop(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, control.drop, get_object_or_404(Replay, pk=pk).pk, "")
    return redirect("console:replay", pk)


@needs(Role.ADMIN)
@screen
def confirm_promote(screen: Screen, pk: int) -> HttpResponse:
    replay = get_object_or_404(Replay, pk=pk)
    if replay.status != ReplayStatus.DONE or replay.failed:
        return redirect("console:replay", pk)
    policy = configuration().streams.get(replay.stream)
    return screen.show(
        "replay/promote",
        "replays",
        replay=replay,
        differing=sentences.differing(replay),
        passed_over=sentences.passed_over(replay),
        resendable=state_destinations(policy),
        code_warning=sentences.code_warning(replay, policy),
        settles=Stream.objects.filter(name=replay.stream, unsettled=True).exists(),
    )


@needs(Role.ADMIN)
@require_POST
def promote(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, control.promote, get_object_or_404(Replay, pk=pk).pk, "")
    return redirect("console:replay", pk)


@require_POST
def resend(request: HttpRequest, pk: int) -> HttpResponse:
    def to_its_destination(pk: int, actor: str, note: str) -> Replay:
        return control.resend(pk, request.POST.get("destination", ""), actor, note)

    replay = get_object_or_404(Replay, pk=pk)
    act(request, to_its_destination, replay.pk, _queued)
    return redirect("console:replay", pk)


def _queued(replay: Replay) -> str:
    is_paused = Destination.objects.filter(name=replay.resend_to).exclude(paused="").exists()
    waiting = " It is paused, so they wait until it is resumed." * is_paused
    return f"The changed rows are being queued for {replay.resend_to}.{waiting}"


def _form(screen: Screen, name: str) -> HttpResponse:
    policy = policy_of(name)
    return screen.show(
        "replay/new",
        "replays",
        name=name,
        policy=policy,
        streams=list(configuration().streams),
        history=screen.totals[name]["applied"] + screen.totals[name]["stale"],
        suggested=control.default_name(name),
        backfillable=[one.name for one in policy.sends_to if one.send == "events"],
    )
