from django.urls import include, path

from consoleapp.access import guards
from consoleapp.api import reference
from consoleapp.api.root import api

_reference = [path("docs", reference.page, name="page"), path("openapi.json", reference.schema, name="schema")]
urlpatterns = [path("", include((_reference, "inorder-reference"))), path("", api.urls)]
guards.wrap_all(urlpatterns, guards.call)
