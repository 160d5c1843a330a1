import argparse
import sys
from pkgutil import resolve_name
from typing import Any

from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError, CommandParser

from consoleapp.management import catalog
from ingest.management.checked import check_database
from ingest.store import sessions

# The console's other commands are about Inorder's own servers and settings.
_FROM_CONSOLE = [
    "baseline",
    "discard",
    "fixtures",
    "import",
    "letters",
    "policies",
    "redrive",
    "rehearse",
    "remove_stream",
    "replay",
]
MODULES = {
    **{name: f"consoleapp.hosting.{name}" for name in ("activate", "grant")},
    **{name: f"consoleapp.management.commands.{name}" for name in _FROM_CONSOLE},
    **{name: f"ingest.management.commands.{name}" for name in catalog.commands_of("ingest")},
}
_NEED_NO_DATABASE = {"fixtures", "policies", "rehearse", "test_alerts"}


def _command(name: str) -> BaseCommand:
    command: BaseCommand = resolve_name(f"{MODULES[name]}:Command")()
    return command


def _check(name: str, arguments: list[str]) -> None:
    if name not in _NEED_NO_DATABASE and not {"-h", "--help"} & set(arguments):
        check_database()


class Command(BaseCommand):
    help = "Runs one of Inorder's commands. With none, it lists them."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", nargs="?", default="help", choices=["help", *sorted(MODULES)])
        parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...")

    def run_from_argv(self, argv: list[str]) -> None:
        if argv[2:] in (["-h"], ["--help"]):
            self.handle(name="help", rest=[])
        elif argv[2:] and argv[2] in MODULES:
            # The process is Inorder's own.
            sessions.begin()
            try:
                _check(argv[2], argv[3:])
            except CommandError as error:
                sys.exit(str(error))
            _command(argv[2]).run_from_argv([f"{argv[0]} {argv[1]}", *argv[2:]])
        else:
            super().run_from_argv(argv)

    def handle(self, *, name: str, rest: list[str], **options: Any) -> None:
        """For `call_command`, which expects an exception and no exit."""
        if name != "help":
            _check(name, rest)
            call_command(_command(name), *rest, stdout=options.get("stdout"), stderr=options.get("stderr"))
        elif rest and rest[0] in MODULES:
            self.stdout.write(_command(rest[0]).create_parser("manage.py inorder", rest[0]).format_help())
        else:
            self.stdout.write(catalog.listing("manage.py inorder", MODULES))
