"""The console's pages. Templates name them and never spell a path, so they work under any prefix."""

from django.urls import URLPattern, URLResolver, include, path

from consoleapp.access import guards
from consoleapp.alerts import views
from consoleapp.overview import views as overview_views

app_name = "console"
urlpatterns: list[URLPattern | URLResolver] = [
    path("", overview_views.overview, name="overview"),
    path("alerts", views.alerts, name="alerts"),
    path("alerts/group", views.group, name="alert-group"),
    path("alerts/detail", views.detail, name="alert-detail"),
    path("alerts/mend/<kind>", views.mend, name="mend"),
    path("alerts/mend/<kind>/<stream>", views.mend, name="mend"),
    path("alerts/mend/<kind>/<stream>/<destination>", views.mend, name="mend"),
    path("alerts/<int:pk>/confirm-reset", views.confirm_reset, name="confirm-stale-reset"),
    path("alerts/<int:pk>/accept-reset", views.accept_reset, name="accept-stale-reset"),
    path("alerts/<int:pk>/acknowledge", views.acknowledge, name="acknowledge"),
    path("alerts/<int:pk>/acknowledge-group", views.acknowledge_group, name="acknowledge-group"),
    path("", include("consoleapp.search.urls")),
    path("", include("consoleapp.parked.urls")),
    path("", include("consoleapp.letters.urls")),
    path("", include("consoleapp.events.urls")),
    path("", include("consoleapp.operations.urls")),
    path("", include("consoleapp.replays.urls")),
    path("", include("consoleapp.aggregates.urls")),
    path("", include("consoleapp.streams.urls")),
    path("", include("consoleapp.destinations.urls")),
    path("", include("consoleapp.access.urls")),
]
guards.wrap_all(urlpatterns, guards.page)
