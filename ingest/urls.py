from functools import wraps

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache

from ingest.alerts import watchdog
from ingest.sources.http import views


@wraps(views.receive)
def receive(request: HttpRequest, stream: str) -> HttpResponse:
    response = views.receive(request, stream)
    if request.method == "POST" and response.status_code < 300:
        watchdog.start_in_host()
    return response


app_name = "ingest"
urlpatterns = [
    path("in/<path:stream>", receive, name="receive"),
    path("healthz", never_cache(views.alive), name="alive"),
    path("readyz", never_cache(views.ready), name="ready"),
]
