from collections.abc import Iterable
from contextlib import suppress

import psycopg
from django.core.management.base import CommandError

from ingest.db import requirements
from ingest.sources import consumers
from ingest.streams import ConfigError, Configuration, Policy, configuration


def checked_configuration() -> Configuration:
    """A wrong streams file ends a command with its message and no traceback."""
    try:
        return configuration()
    except ConfigError as error:
        raise CommandError(error) from None


def check_database() -> None:
    """One that is away is left to the command, which may wait for it."""
    with suppress(psycopg.OperationalError):
        if problem := requirements.unmet():
            raise CommandError(problem)


def check_sources(policies: Iterable[Policy]) -> None:
    try:
        consumers.check(policies)
    except ConfigError as error:
        raise CommandError(error) from None
