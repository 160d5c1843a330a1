from django.urls import path

from consoleapp.replays import actions, api, views

urlpatterns = [
    path("replays", views.listing, name="replays"),
    path("replays/<int:pk>", views.replay, name="replay"),
    path("replays/new", actions.new, name="replay-new"),
    path("streams/<name>/replay", actions.start, name="replay-start"),
    path("replays/<int:pk>/cancel", actions.cancel, name="replay-cancel"),
    path("replays/<int:pk>/drop", actions.drop, name="replay-drop"),
    path("replays/<int:pk>/confirm-promote", actions.confirm_promote, name="confirm-promote"),
    path("replays/<int:pk>/promote", actions.promote, name="promote"),
    path("replays/<int:pk>/resend", actions.resend, name="replay-resend"),
]
routers = [("/replays", api.router)]
