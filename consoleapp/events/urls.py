from django.urls import path

from consoleapp.events import api, lists, views

urlpatterns = [
    path("events", lists.events, name="events"),
    path("events/attempts", lists.attempts, name="attempts"),
    path("events/refused", lists.refusals, name="refusals"),
    path("events/<int:pk>", views.event, name="event"),
    path("events/<int:pk>/payload", views.download, name="payload"),
    path("events/<int:pk>/confirm-discard", views.confirm_withdraw, name="confirm-withdraw"),
    path("events/<int:pk>/discard", views.withdraw, name="withdraw"),
]
routers = [("/events", api.router)]
