"""Threads for the parts of alerting that must go on whatever the rest of their process is waiting for."""

import logging
import time
from collections.abc import Callable
from threading import Thread

from django.db import connection

from ingest.db import outages
from ingest.values import safe_errors

logger = logging.getLogger(__name__)


def repeat(step: Callable[[], None], seconds: float, *, keep_connection: bool = False) -> None:
    def run() -> None:
        while True:
            time.sleep(seconds)
            attempt(step)
            if not keep_connection:
                connection.close()

    Thread(target=run, name=step.__qualname__, daemon=True).start()


def attempt(step: Callable[[], None]) -> None:
    """A step that fails is tried again later, on a new connection."""
    try:
        step()
    except Exception as error:
        if not outages.is_away(error):
            safe_errors.log(logger, f"Alerting failed in {step.__qualname__}", error)
        outages.hang_up()
