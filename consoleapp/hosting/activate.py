from typing import Any

from django.core.management.base import BaseCommand, CommandError

from consoleapp.management.activation import activate_and_report
from consoleapp.serve import schema


class Command(BaseCommand):
    help = "Checks the streams file and makes it the active policy. Run it at each deploy, after migrate."

    def handle(self, *args: Any, **options: Any) -> None:
        if schema.is_behind("ingest", "consoleapp"):
            raise CommandError("Inorder's tables are missing or out of date. Run `manage.py migrate` first.")
        activate_and_report(self.stdout)
