from django.urls import path

from consoleapp.aggregates import baseline, erasure, views

urlpatterns = [
    # The id goes in the query: it may hold slashes and dots, which browsers and proxies rewrite in a path.
    path("streams/<name>/aggregate", views.aggregate, name="aggregate"),
    path("events/<int:pk>/choose", views.choose, name="choose"),
    path("destinations/<name>/resend-aggregate", views.resend, name="resend-aggregate"),
    path("streams/<name>/confirm-baseline", baseline.confirm, name="confirm-baseline"),
    path("streams/<name>/baseline", baseline.set_baseline, name="baseline"),
    path("streams/<name>/confirm-erase", erasure.confirm, name="confirm-erase"),
    path("streams/<name>/erase", erasure.erase, name="erase"),
]
