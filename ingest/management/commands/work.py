from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from ingest import processes
from ingest.management.checked import checked_configuration
from ingest.worker import jobs
from ingest.worker.worker import Worker


class Command(BaseCommand):
    help = "Run one worker, which applies events, delivers them, or runs bulk operations and replays."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        # One queue to a worker, so that no kind of work starves another.
        parser.add_argument("queue", choices=list(jobs.QUEUES))

    def handle(self, *args: Any, queue: str, **options: Any) -> None:
        checked_configuration()
        with processes.logged():
            Worker(queue).run()
