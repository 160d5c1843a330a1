"""What a host must provide. The streams file is left to `inorder activate`: a build or a test run has no secrets."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import Error
from django.db import DEFAULT_DB_ALIAS, connection
from django.utils.module_loading import import_string
from psycopg import IsolationLevel, OperationalError

from ingest.db import requirements
from ingest.store import wake

_APPS = ("ingest", "consoleapp.hosting", "django.contrib.auth")
_MIDDLEWARE = (
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
)


def check_host(**options: Any) -> list[Error]:
    return [Error(problem, hint=hint, id=f"inorder.E{number:03}") for number, problem, hint in _problems()]


def check_database(databases: Collection[str] | None = None, **options: Any) -> list[Error]:
    """As Django's own checks of a database, it runs for `migrate` and `check --database`."""
    return _unmet() if DEFAULT_DB_ALIAS in (databases or ()) else []


def check_deployed_database(databases: Collection[str] | None = None, **options: Any) -> list[Error]:
    """For `check --deploy`, unless `check_database` runs too."""
    return [] if DEFAULT_DB_ALIAS in (databases or ()) else _unmet()


def _unmet() -> list[Error]:
    with suppress(OperationalError):
        if connection.vendor == "postgresql" and (problem := requirements.unmet()):
            return [Error(problem, id="inorder.E008")]
    return []


def _problems() -> Iterator[tuple[int, str, str]]:
    for app in _APPS:
        if not apps.is_installed(app):
            yield 1, f"Inorder needs the app {app}.", "Add it to INSTALLED_APPS."
    present = [one for one in map(import_string, settings.MIDDLEWARE) if isinstance(one, type)]
    for name in _MIDDLEWARE:
        if not any(issubclass(one, import_string(name)) for one in present):
            yield 2, f"Inorder's console needs {name}.", "Add it to MIDDLEWARE."
    if not getattr(settings, "INORDER_STREAMS", None):
        yield 3, "Inorder has no streams file.", 'Set INORDER_STREAMS = BASE_DIR / "streams.toml".'
    database: dict[str, Any] = settings.DATABASES["default"]
    if "sqlite" in database["ENGINE"] or "mysql" in database["ENGINE"] or "oracle" in database["ENGINE"]:
        yield 4, "Inorder keeps its tables in the default database.", "Make that PostgreSQL 15 or newer."
    if database.get("OPTIONS", {}).get("isolation_level") not in (None, IsolationLevel.READ_COMMITTED):
        yield 5, "Inorder's locks rely on READ COMMITTED.", "Remove isolation_level from the default database."
    if not settings.USE_TZ or database.get("TIME_ZONE") not in (None, "UTC"):
        hint = "Set USE_TZ = True, and give the default database no TIME_ZONE. The TIME_ZONE setting may be any."
        yield 6, "Inorder stores and reads times in UTC.", hint
    queues = getattr(settings, "RQ_QUEUES", {})
    for name in map(wake.queue_name, wake.JOBS):
        if "USE_REDIS_CACHE" in queues.get(name, {}):
            yield 7, f"Inorder would shorten the timeouts of the cache that {name} shares.", "Give the queue a URL."
