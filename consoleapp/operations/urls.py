from django.urls import path

from consoleapp.operations import actions, api, views

urlpatterns = [
    path("operations", views.listing, name="operations"),
    path("operations/<int:pk>", views.operation, name="operation"),
    path("operations/new", actions.new, name="operation-new"),
    path("operations/<int:pk>/start", actions.start, name="operation-start"),
    path("operations/<int:pk>/pause", actions.pause, name="operation-pause"),
    path("operations/<int:pk>/cancel", actions.cancel, name="operation-cancel"),
    path("operations/<int:pk>/skip-instead", actions.skip_instead, name="skip-instead"),
]
routers = [("/operations", api.router)]
