"""The console's pages. Templates name them and never spell a path, so they work under any prefix."""

from django.urls import URLPattern, URLResolver, include, path

from consoleapp.access import guarding
from consoleapp.views import alerts, overview, parked, search

app_name = "console"
urlpatterns: list[URLPattern | URLResolver] = [
    path("", overview.overview, name="overview"),
    path("search", search.search, name="search"),
    path("alerts", alerts.alerts, name="alerts"),
    path("alerts/group", alerts.group, name="alert-group"),
    path("alerts/detail", alerts.detail, name="alert-detail"),
    path("alerts/mend/<kind>", alerts.mend, name="mend"),
    path("alerts/mend/<kind>/<stream>", alerts.mend, name="mend"),
    path("alerts/mend/<kind>/<stream>/<destination>", alerts.mend, name="mend"),
    path("alerts/<int:pk>/confirm-reset", alerts.confirm_reset, name="confirm-stale-reset"),
    path("alerts/<int:pk>/accept-reset", alerts.accept_reset, name="accept-stale-reset"),
    path("alerts/<int:pk>/acknowledge", alerts.acknowledge, name="acknowledge"),
    path("alerts/<int:pk>/acknowledge-group", alerts.acknowledge_group, name="acknowledge-group"),
    path("parked", parked.parked, name="parked"),
    path("parked/<int:pk>/confirm-skip", parked.confirm_skip, name="confirm-skip"),
    path("parked/<int:pk>/skip", parked.skip, name="skip"),
    path("parked/missing.csv", parked.export, name="missing-ranges"),
    path("", include("consoleapp.views.letters.urls")),
    path("", include("consoleapp.views.events.urls")),
    path("", include("consoleapp.views.operations.urls")),
    path("", include("consoleapp.views.replays.urls")),
    path("", include("consoleapp.views.aggregates.urls")),
    path("", include("consoleapp.views.streams.urls")),
    path("", include("consoleapp.views.destinations.urls")),
    path("", include("consoleapp.views.access.urls")),
]
guarding.wrap_all(urlpatterns, guarding.page)
