from typing import Any

from django.core.management.base import BaseCommand

from ingest import processes
from ingest.management.checked import checked_configuration
from ingest.worker.scheduler import Clock


class Command(BaseCommand):
    help = "Keep deadlines and alerts, and start a worker for any queue that has none free."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        checked_configuration()
        with processes.logged():
            Clock().run()
