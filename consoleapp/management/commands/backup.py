from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.template.defaultfilters import filesizeformat

from consoleapp.backup.dump import save


class Command(BaseCommand):
    help = "Writes the whole database to a file, also while the service runs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="An earlier backup there is replaced.")

    def handle(self, *, file: Path, **options: Any) -> None:
        save(file.absolute())
        size = filesizeformat(file.stat().st_size).replace("\xa0", " ")
        self.stdout.write(f"Wrote {file} ({size}). It holds every payload, unmasked and not encrypted.")
        self.stdout.write("Keep the streams file, its secrets and your code too: they are not in it.")
