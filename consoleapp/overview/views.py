"""What needs attention, and how each stream and destination is doing."""

from django.http import HttpResponse
from django.utils import timezone

from consoleapp.access.masks import Mask
from consoleapp.destinations import sentences
from consoleapp.overview import attention
from consoleapp.streams import sources
from consoleapp.ui import charts
from consoleapp.ui.screens import Screen, screen
from ingest.alerts.groups import open_groups
from ingest.destinations.health import describe
from ingest.models import Destination, Stream
from ingest.reports import health
from ingest.store import counts, wake
from ingest.streams import configuration


@screen
def overview(screen: Screen) -> HttpResponse:
    now = timezone.now()
    activity = charts.Activity(now, charts.WINDOWS[screen.window])
    activity.add(minutes := counts.per_minute(activity.since))
    system, oldest = health.health(), health.oldest_waiting()
    queued, groups = health.queued_since(), open_groups()
    paused = set(Stream.objects.exclude(paused_at=None, unsettled=False).values_list("name", flat=True))
    streams = [
        {
            "name": name,
            "policy": configuration().streams.get(name),
            "counts": totals,
            "oldest": oldest.get(name),
            "is_paused": name in paused,
            "queued_since": queued.get(name),
            "received": sum(received := activity.received(name)),
            "per_minute": sum(received) / charts.WINDOWS[screen.window],
            "sparkline": charts.sparkline(received),
        }
        for name, totals in screen.totals.items()
    ]
    listed = describe(Destination.objects.filter(name__in=[row.name for row in screen.listed_destinations]))
    rows = []
    for report in listed:
        mix = charts.mix(charts.of_destination(minutes, report.row.name))
        rows.append((report, sentences.status(report, now), [share for share in mix if share.amount]))
    consumers = sources.conditions(configuration().streams.values(), now)
    return screen.show(
        "overview",
        "overview",
        findings=attention.findings(
            screen.totals, system, now, listed, groups, Mask.streams(screen.request), consumers
        ),
        sources=consumers,
        alerts=bool(groups),
        unacknowledged=any(not group.is_acknowledged for group in groups),
        is_starting=attention.is_starting(system, now),
        chart=activity.chart(),
        destinations=rows,
        streams=streams,
        health=system,
        uses_redis=wake.queue(wake.APPLY) is not None,
        clock_is_running=attention.clock_is_running(system, now),
    )
