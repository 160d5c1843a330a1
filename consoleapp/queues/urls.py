from collections.abc import Callable
from typing import Any

from csp.constants import SELF, UNSAFE_INLINE
from csp.decorators import csp_replace
from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import include, path
from django.views.generic import RedirectView
from django_rq import stats_views
from django_rq.urls import get_admin_urlpatterns
from redis import RedisError
from rq.exceptions import NoSuchJobError

from consoleapp.access.middleware import check_role
from consoleapp.access.roles import Role
from consoleapp.api.metrics import readings
from ingest import audit

View = Callable[..., HttpResponseBase]


def for_admins(view: View) -> View:
    @csp_replace({"style-src": [SELF, UNSAFE_INLINE]})  # django-rq's styles are inline; scripts stay forbidden
    def page(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if refusal := check_role(request, Role.ADMIN):
            return refusal
        if not settings.RQ_QUEUES:
            return render(request, "admin/no_queues.html", {"problem": "This service runs without Redis."})
        request.user.is_staff = True  # what django-rq asks for; never saved
        if "key" in arguments:  # one of django-rq's own links leaves out the prefix
            arguments["key"] = "rq:worker:" + arguments["key"].removeprefix("rq:worker:")
        try:
            response = view(request, **arguments)
        except (AssertionError, LookupError, NoSuchJobError):  # how django-rq says that a worker, queue or job is gone
            raise Http404 from None
        except RedisError:
            return render(request, "admin/no_queues.html", {"problem": "Redis is away."}, status=503)
        if request.method == "POST":
            audit.record(request.user.get_username(), "change_queue", request.path)
        return response

    return page


pages = [
    path("stats.json", for_admins(stats_views.stats_json), name="home_json"),
    path("metrics", for_admins(readings), name="metrics"),
    *get_admin_urlpatterns(view_wrapper=for_admins),
]
# Where django-rq's "Home" leads.
home = [path("home", for_admins(RedirectView.as_view(pattern_name="console:overview")), name="index")]
urlpatterns = [path("", include((pages, "django_rq"))), path("", include((home, "admin")))]
