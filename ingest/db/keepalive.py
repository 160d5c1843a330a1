"""Frees the locks of a process that freezes, or loses its host, inside a transaction.

PostgreSQL would keep them for hours. So it is told to end a transaction that stays idle, and a thread keeps those
of a living process from looking idle.
"""

import os
import time
from contextlib import suppress
from datetime import timedelta
from threading import Thread
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

IDLE_LIMIT = "idle_in_transaction_session_timeout = '15s'"
# A server that is still sending a result is not idle.
_UNREAD_LIMIT = "tcp_user_timeout = '15s'"
_NUDGE_EVERY_SECONDS = 3

# Each with the process that opened it, since a fork inherits connections but no thread.
_kept: WeakKeyDictionary[psycopg.Connection[Any], int] = WeakKeyDictionary()
_threads: dict[int, Thread] = {}


def allow(span: timedelta) -> None:
    """In this transaction a user's code may run that long, and keep the interpreter from the thread meanwhile."""
    milliseconds = min(int(span.total_seconds() + 15) * 1000, 2**31 - 1)
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute("SELECT set_config('idle_in_transaction_session_timeout', %s, true)", [str(milliseconds)])


def keep(connection: BaseDatabaseWrapper) -> None:
    driver = connection.connection
    with connection.wrap_database_errors:
        driver.execute(f"SET {IDLE_LIMIT}; SET {_UNREAD_LIMIT}", prepare=False)
    _kept[driver] = os.getpid()
    thread = Thread(target=_nudge_for_ever, name="vigil", daemon=True)
    if _threads.setdefault(os.getpid(), thread) is thread:
        thread.start()


def _nudge() -> None:
    """Only open transactions, which nobody closes: psycopg's `close` does not take the lock."""
    for reference in _kept.keyrefs():
        # One that is locked is running a statement.
        if (driver := reference()) and _kept[driver] == os.getpid() and driver.lock.acquire(blocking=False):
            try:
                if driver.pgconn.transaction_status == psycopg.pq.TransactionStatus.INTRANS:
                    with suppress(psycopg.Error):  # its owner will find it closed
                        driver.pgconn.exec_(b"")
            finally:
                driver.lock.release()


def _nudge_for_ever() -> None:
    while True:
        time.sleep(_NUDGE_EVERY_SECONDS)
        _nudge()
