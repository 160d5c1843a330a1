"""The dead letters: their groups by cause, and their rows."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from consoleapp.letters import filters, groups
from consoleapp.ui.actions import act
from consoleapp.ui.pagination import PAGE_SIZE
from consoleapp.ui.screens import Screen, screen
from ingest.deadletters.letters import note_cause
from ingest.deadletters.selection import MOST_COUNTED, Listed, Selection, fates
from ingest.models import Cause, CauseHour
from ingest.streams import configuration
from ingest.values.delivery import DeliveryOutcome
from ingest.values.lifecycle import Reason

_GROUPS, _MORE_GROUPS = 5, 100
_REASONS = list(dict.fromkeys([*Reason, *(one for one in DeliveryOutcome if one != DeliveryOutcome.DELIVERED)]))


@screen
def letters(screen: Screen) -> HttpResponse:
    selection, state = filters.listed(screen)
    found = selection.page(state, screen.number("before"), PAGE_SIZE)
    screen.mask_errors(found.rows)
    resets = [row.reason == Reason.VERSION_RESET for row in found.rows]
    return screen.show(
        "letters",
        "letters",
        page=found,
        state=state,
        selection=selection,
        filters=selection.model_dump(include=set(filters.FILTERS), exclude_defaults=True),
        reasons=_REASONS,
        has_resets=any(resets),
        only_resets=any(resets) and all(resets),
        matching=_count(screen, selection, state) if found.next or screen.number("before") else len(found.rows),
        # A search is not run again and again behind the operator's back.
        every=None if selection.text or found.out_of_time else 5,
        **_groups(screen, selection, state),
    )


@require_POST
def note(request: HttpRequest, pk: int) -> HttpResponse:
    act(request, note_cause, get_object_or_404(Cause, pk=pk).pk, "The note is saved.")
    return redirect(f"{reverse('console:letters')}?cause={pk}")


def _groups(screen: Screen, selection: Selection, state: Listed) -> dict[str, object]:
    """A group's count and buttons stand for all of it, so the list is left out under a filter that would split one."""
    most, now = _MORE_GROUPS if screen.choice("groups", ["more"]) else _GROUPS, timezone.now()
    if selection.cause is not None:
        causes = [get_object_or_404(Cause, pk=selection.cause)]
    elif state == "dead" and selection.is_whole_causes and not screen.number("before"):
        causes = list(selection.causes().order_by("-count", "pk")[: most + 1])
    else:
        return {}
    hours = list(CauseHour.objects.filter(cause__in=causes, hour__gt=now - groups.TREND))
    shown = [groups.describe(cause, hours, now, screen.mask(cause.stream)) for cause in causes[:most]]
    found = {"groups": shown, "more_groups": len(causes) > most}
    if selection.cause is None:
        return found
    amounts = fates(causes[0])
    is_capped = max(amounts["discarded"], amounts["recovered"]) > MOST_COUNTED
    policy = configuration().streams.get(causes[0].stream)
    is_pruned = policy is not None and policy.keep_for is not None
    return found | {"fates": amounts, "died": sum(amounts.values()), "is_capped": is_capped, "is_pruned": is_pruned}


def _count(screen: Screen, selection: Selection, state: Listed) -> int | None:
    """From counts that are kept. None if only a scan could tell."""
    if state == "recovered" or not selection.is_whole_causes:
        return None
    if selection.reason or selection.cause is not None:
        return (selection.filed() or None) if state == "dead" else None
    if selection.destination:
        return screen.deliveries[selection.destination][state]
    return screen.filtered_total[f"{state}_letters"]
