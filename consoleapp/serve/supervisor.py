"""Starts the service in order, and runs it until a signal says to stop."""

import logging
import signal
import time
from collections.abc import Callable

from django.conf import settings
from django.db import Error, connection

from consoleapp.embedded import SetupError, servers
from consoleapp.embedded.scratch import environment
from consoleapp.serve import schema
from consoleapp.serve.children import Plan
from consoleapp.serve.reloader import Reloader, take_snapshot
from ingest.activation import activate
from ingest.db import outages
from ingest.reports import health
from ingest.sources import consumers
from ingest.streams import ConfigError, configuration

log = logging.getLogger(__name__)


def serve(plan: Plan, on_ready: Callable[[], None], reloads: bool = True) -> None:
    """`on_ready` is called when events can be stored, until it succeeds. Without `reloads`, SIGHUP stops it."""
    hangups: list[int] = []
    if reloads:
        signal.signal(signal.SIGHUP, lambda number, frame: hangups.append(number))
    try:
        snapshot = settings.INORDER_STREAMS_SNAPSHOT = take_snapshot()
        policies = configuration().streams.values()
        consumers.check(policies)
        with (
            environment(INORDER_STREAMS=str(settings.INORDER_STREAMS), INORDER_SERVED_AT=plan.address.url),
            plan.address.listen() as listener,
            servers.running() as supervise_servers,
        ):
            if plan.workers:
                _migrate()
                activate()
                health.note_start()
            else:
                listener.close()  # a load balancer must be refused, not kept waiting
                schema.wait_for_migrate(policies=True)
                listener = plan.address.listen()
            connection.close()
            reloader = Reloader(plan, listener, snapshot, any(policy.source for policy in policies))
            supervise(reloader, supervise_servers, on_ready, hangups)
    except ConfigError as error:
        raise SetupError(str(error)) from None


def _migrate() -> None:
    """An upgrade can take minutes, and only some of its steps report their progress."""
    if is_upgrade := bool(connection.introspection.table_names()) and schema.is_behind():
        log.info("Migrating the database. If this is interrupted, start again and it goes on where it stopped.")
    schema.migrate()
    if is_upgrade:
        log.info("The database is migrated.")


def supervise(
    reloader: Reloader, supervise_servers: Callable[[], None], on_ready: Callable[[], None], hangups: list[int]
) -> None:
    stopping: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, frame: stopping.append(number))
    ready = False
    try:
        while not stopping:
            if hangups:
                hangups.clear()
                reloader.is_reload_wanted = True
            supervise_servers()
            reloader.supervise()
            if not ready and reloader.current.is_serving() and reloader.plan.address.is_ready():
                ready = _announce(on_ready)
            time.sleep(0.2 if ready else 0.05)
    finally:
        reloader.stop()


def _announce(on_ready: Callable[[], None]) -> bool:
    """False if the database is away just now, which must not end the service."""
    try:
        on_ready()
    except Error as error:
        if not outages.is_away(error):
            raise
        return False
    finally:
        connection.close()
    return True
