from django.urls import path

from consoleapp.streams import api, changes, imports, views

urlpatterns = [
    path("streams/<name>", views.stream, name="stream"),
    path("streams/<name>/policy.md", views.export, name="policy-markdown"),
    path("streams/<name>/try", views.try_payload, name="try-payload"),
    path("streams/<name>/confirm-pause", views.confirm_pause, name="confirm-pause-stream"),
    path("streams/<name>/pause", views.pause, name="pause-stream"),
    path("streams/<name>/resume", views.resume, name="resume-stream"),
    path("streams/<name>/confirm-settle", changes.confirm, name="confirm-settle"),
    path("streams/<name>/settle", changes.settle, name="settle"),
    path("streams/<name>/import", imports.upload, name="import"),
]
routers = [("/streams", api.router), ("/streams", imports.router)]
