"""What the web server serves: intake, and Django's site for everything else."""

import os
from collections.abc import Awaitable
from importlib import import_module

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

from ingest import processes
from ingest.sources.http.exchange import Exchange
from ingest.tracing import spans

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "consoleapp.settings")
_handler = get_wsgi_application()
_ = get_resolver().url_patterns  # import the views now, not in the first requests' threads at once
spans.tracer()  # and OpenTelemetry, if it is wanted
processes.collect_less_often()
# Their models can be imported only now.
import_module("ingest.alerts.watchdog").start()
_intake = import_module("ingest.sources.http.handler")
_site = import_module("consoleapp.serve.bridge").Bridge(_handler)


def application(exchange: Exchange) -> Awaitable[None]:
    handling: Awaitable[None] = (_intake.handle if exchange.path.startswith(_intake.PREFIX) else _site)(exchange)
    return handling
