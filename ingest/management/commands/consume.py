from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from ingest import processes
from ingest.db import sessions
from ingest.management.checked import check_kafka, checked_configuration
from ingest.worker import jobs


class Command(BaseCommand):
    help = "Read Kafka topics into their streams. `serve` does so too; each more is one more member of the groups."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("streams", nargs="*", metavar="STREAM", help="Default: every stream with a kafka key.")

    def handle(self, *args: Any, streams: list[str], **options: Any) -> None:
        sessions.begin()
        known = {name: policy for name, policy in checked_configuration().streams.items() if policy.kafka}
        if not known:
            raise CommandError("No stream has a kafka key.")
        if unknown := [name for name in streams if name not in known]:
            raise CommandError(f"{unknown[0]} is no stream with a kafka key. These are: {', '.join(known)}.")
        policies = [policy for name, policy in known.items() if name in (streams or known)]
        check_kafka(policies)
        from ingest.sources.kafka import runner

        jobs.stop_on_signals()
        with processes.logged():
            runner.run(policies, jobs.stopping)
