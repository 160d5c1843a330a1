"""Brings the database's tables up to date, or waits until a deploy has."""

import contextlib
import logging
import time
from collections.abc import Iterator

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

log = logging.getLogger(__name__)

# An advisory lock's key: the letters of "migrate".
LOCK = int.from_bytes(b"migrate")


def migrate() -> None:
    with one_at_a_time():
        apply_migrations()


def apply_migrations() -> None:
    call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def is_behind(*apps: str) -> bool:
    """Whether these apps, or else any, have a migration to apply."""
    executor = MigrationExecutor(connection)
    latest = [node for node in executor.loader.graph.leaf_nodes() if not apps or node[0] in apps]
    return bool(executor.migration_plan(latest))


def lack(policies: bool) -> str | None:
    """What `migrate` has yet to do. Tables that are ahead of this code are usual in a rolling deploy."""
    from ingest.models import Destination, Stream
    from ingest.streams import configuration

    if is_behind():
        return "The database's tables are behind this version of Inorder."
    if policies:
        new = configuration().streams.keys() - set(Stream.objects.values_list("name", flat=True))
        new |= configuration().destinations.keys() - set(Destination.objects.values_list("name", flat=True))
        if new:
            return f"The database has no policy for {', '.join(sorted(new))}."
    return None


def wait_for_migrate(policies: bool = False) -> None:
    """So that a deploy may start its processes in any order."""
    said = None
    while missing := lack(policies):
        if missing != said:
            log.warning("%s Waiting for `inorder migrate`.", said := missing)
        connection.close()  # `restore` may be what it waits for
        time.sleep(1)
    if said:
        from ingest.models import upgrades

        upgrades.load_default_epochs()


def migrate_if_empty() -> None:
    """For a command that comes before the first `serve`. Upgrading a database that is in use is left to `serve`."""
    with one_at_a_time():
        if not connection.introspection.table_names():
            migrate()


@contextlib.contextmanager
def one_at_a_time() -> Iterator[None]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [LOCK])
    try:
        yield
    finally:
        connection.close()  # which drops the lock, whatever state a failure left the connection in
