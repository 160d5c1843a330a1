"""The way to HTTP. aiohttp would be a fifth of every process's start-up, and most never send anything."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ingest.destinations.transports.http import HttpCourier


def over_http() -> "HttpCourier":
    from ingest.destinations.transports.http import HttpCourier

    return HttpCourier()
