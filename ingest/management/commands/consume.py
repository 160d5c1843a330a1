from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from ingest import processes
from ingest.management.checked import check_sources, checked_configuration
from ingest.sources import consumers
from ingest.store import sessions
from ingest.streams.config import sources
from ingest.worker import loop


class Command(BaseCommand):
    help = "Read messages from brokers into their streams. `serve` does so too; more processes share the work."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("streams", nargs="*", metavar="STREAM", help="Default: every stream that has a source.")

    def handle(self, *args: Any, streams: list[str], **options: Any) -> None:
        sessions.begin()
        known = {name: policy for name, policy in checked_configuration().streams.items() if policy.source}
        keys = " or ".join(sources.registered())
        if not known:
            raise CommandError(f"No stream has a {keys} key.")
        if unknown := [name for name in streams if name not in known]:
            raise CommandError(f"{unknown[0]} is no stream with a {keys} key. These are: {', '.join(known)}.")
        policies = [policy for name, policy in known.items() if name in (streams or known)]
        check_sources(policies)
        loop.stop_on_signals()
        with processes.logged():
            consumers.run(policies, loop.stopping)
