"""Tells a database that is away, where the answer is to try again later, from a fault in the work itself."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.db import InterfaceError, InternalError, OperationalError, connection
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction


def is_away(error: BaseException) -> bool:
    """As good as away: a server that is read-only, as in a failover, or that gave up on us while we were frozen."""
    return isinstance(error, OperationalError | InterfaceError) or (
        isinstance(error, InternalError)
        and isinstance(error.__cause__, ReadOnlySqlTransaction | IdleInTransactionSessionTimeout)
    )


def hang_up() -> None:
    """A connection to a demoted server stays usable, and only a new one finds the primary."""
    if not connection.in_atomic_block:
        connection.close()


@contextmanager
def sound_connection() -> Iterator[None]:
    """For a thread that outlives its requests: it begins on no dropped connection, and keeps none after an outage."""
    _hang_up_if_dropped()
    try:
        yield
    except Exception as error:
        if is_away(error):
            hang_up()
        raise


def _hang_up_if_dropped() -> None:
    """As Django's health check, without its round trip."""
    if (driver := connection.connection) is not None:
        try:
            # The first read may bring only the server's last words.
            driver.pgconn.consume_input()
            driver.pgconn.consume_input()
        except psycopg.OperationalError:
            hang_up()
