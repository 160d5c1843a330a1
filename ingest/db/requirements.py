"""Finds out at start-up whether Inorder can work on this database at all."""

from typing import Any

import psycopg
from django.db import connection

from ingest.apps import is_hosted

_ROUNDS = 10
_POOLED = (
    "The database is behind a pooler in transaction or statement mode, such as PgBouncer, which shares one session "
    "between clients. Inorder's locks, leases and prepared statements need a session of their own. "
    "Connect directly, or through a pooler in session mode."
)
_ENCODING = (
    "The database's encoding is {}, and Inorder needs UTF8 to store any event's text. Make a database with "
    "CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0, and move any data there with a backup and a restore."
)
_ISOLATION = (
    "The database's default_transaction_isolation is {}, and Inorder's locks rely on read committed. "
    "Set it to that for the project's role or database."
)


def unmet() -> str | None:
    """Why the database will not do. Raises `psycopg.OperationalError` if it cannot be reached."""
    with _connect() as session:
        if _is_shared(session):
            return _POOLED
        if (encoding := _ask(session, "SHOW server_encoding")) != "UTF8":
            return _ENCODING.format(encoding)
        # Inorder's own connections set it, but a host's web server brings its own.
        if is_hosted() and "isolation_level" not in connection.settings_dict["OPTIONS"]:
            isolation = _ask(session, "SHOW default_transaction_isolation")
            return None if isolation.startswith("read ") else _ISOLATION.format(isolation)
    return None


def _connect() -> psycopg.Connection[Any]:
    """Not Django's connection, whose settings a pooler would pass on to other clients."""
    options: dict[str, Any] = {"connect_timeout": 5} | connection.get_connection_params()
    options.update(autocommit=True, prepare_threshold=None)
    return psycopg.connect(**options)


def _is_shared(session: psycopg.Connection[Any]) -> bool:
    """A pooler lends two clients the same backend, or else one client different ones."""
    own = _backend(session)
    if own == session.info.backend_pid:  # nothing stands in between
        return False
    with _connect() as other:
        return any(_backend(session) != own or _backend(other) == own for _ in range(_ROUNDS))


def _backend(session: psycopg.Connection[Any]) -> int:
    return int(_ask(session, "SELECT pg_backend_pid()"))


def _ask(session: psycopg.Connection[Any], query: str) -> str:
    return str(session.execute(query).fetchall()[0][0])
