"""What the commands on dead letters share: the API's filter, as options."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from consoleapp.api.filters import OperationFilter
from ingest.deadletters.selection import Selection
from ingest.values.errors import BadRequest, Conflict


class FilteredCommand(BaseCommand):
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("ids", nargs="*", type=int, help="The ids of letters, as `letters` lists them.")
        for name in ("stream", "destination", "reason", "aggregate-id"):
            parser.add_argument(f"--{name}")
        parser.add_argument("--cause", type=int, help="A cause's id, as `letters --causes` lists them.")
        parser.add_argument("--text", help="Part of the error, or the whole id of the event or its aggregate.")

    def handle(self, **options: Any) -> None:
        parts = {name: options[name] for name in OperationFilter.model_fields if options[name] not in (None, [])}
        try:
            self.work_on(OperationFilter.strictly(parts).selection(), **options)
        except (BadRequest, Conflict) as error:
            raise CommandError(error) from None

    def work_on(self, selection: Selection, **options: Any) -> None:
        raise NotImplementedError
