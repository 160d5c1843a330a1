"""Posts signed webhooks to a URL."""

from typing import Any


def HttpCourier() -> Any:
    from ingest.destinations.transports.base import Transports

    return Transports()
