from django.urls import path

from consoleapp.audit import api, views

urlpatterns = [path("audit", views.audit, name="audit")]
routers = [("", api.router)]
