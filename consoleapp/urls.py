from inspect import unwrap

from django.urls import include, path
from django.views import defaults

from consoleapp.api.metrics import metrics
from consoleapp.hosting.assets import asset
from ingest.apps import is_hosted

urlpatterns = [
    path("", include("ingest.urls")),
    path("metrics", metrics, name="inorder-metrics"),
    path("api/", include("consoleapp.api.urls")),
    path("", include("consoleapp.screens")),
]
if is_hosted():
    urlpatterns.append(path("static/<path:path>", asset, name="inorder-asset"))
else:
    urlpatterns.append(path("queues/", include("consoleapp.queues.urls")))

# Without Django's CSRF wrapper, which would read the body of a request that is being refused, however large or broken.
handler400, handler403, handler404 = map(
    unwrap, (defaults.bad_request, defaults.permission_denied, defaults.page_not_found)
)
