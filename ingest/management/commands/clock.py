from typing import Any

from django.core.management.base import BaseCommand

from ingest import processes
from ingest.management.checked import checked_configuration
from ingest.store import sessions
from ingest.worker import jobs
from ingest.worker.scheduler import Clock


class Command(BaseCommand):
    help = "Keep retry and gap deadlines, and do the workers' jobs when they cannot."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        sessions.begin()
        checked_configuration()
        jobs.stop_on_signals()
        with processes.logged():
            Clock().run()
