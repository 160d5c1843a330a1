from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ingest.alerts import notifications
from ingest.management.checked import checked_configuration


class Command(BaseCommand):
    help = "Send a test message to wherever [alerts] in the streams file points."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        configuration = checked_configuration()
        if configuration.alerts is None:
            raise CommandError(f"{configuration.path} has no [alerts] table. Add one with url_env or email.")
        problems = notifications.send_test(configuration.alerts)
        for channel in (channel for channel, problem in problems.items() if not problem):
            self.stdout.write(f"Sent a test by {channel}.")
        if failed := [f"The test by {channel} failed: {problem}." for channel, problem in problems.items() if problem]:
            raise CommandError(" ".join(failed))
