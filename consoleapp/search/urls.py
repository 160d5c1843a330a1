from django.urls import path

from consoleapp.search import api, views

urlpatterns = [path("search", views.results, name="search")]
routers = [("/search", api.router)]
