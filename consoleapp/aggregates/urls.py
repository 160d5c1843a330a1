from django.urls import path

from consoleapp.aggregates import actions, views

urlpatterns = [
    # The id goes in the query: it may hold slashes and dots, which browsers and proxies rewrite in a path.
    path("streams/<name>/aggregate", views.aggregate, name="aggregate"),
    path("events/<int:pk>/choose", actions.choose, name="choose"),
    path("destinations/<name>/resend-aggregate", actions.resend, name="resend-aggregate"),
    path("streams/<name>/confirm-baseline", actions.confirm_baseline, name="confirm-baseline"),
    path("streams/<name>/baseline", actions.set_baseline, name="baseline"),
    path("streams/<name>/confirm-erase", actions.confirm_erase, name="confirm-erase"),
    path("streams/<name>/erase", actions.erase, name="erase"),
]
