import argparse
import sys
from pathlib import Path
from typing import Any

from django.core.management import call_command, find_commands, load_command_class
from django.core.management.base import BaseCommand, CommandError, CommandParser

import ingest
from consoleapp.hosting import activate, grant
from ingest.management.checked import check_database
from ingest.store import sessions

# The site's other commands are about its own servers and settings.
_CONSOLES = ("baseline", "discard", "fixtures", "import", "letters", "policies", "redrive", "rehearse", "replay")
_APP_OF = dict.fromkeys(_CONSOLES, "consoleapp")
_APP_OF |= dict.fromkeys(find_commands(str(Path(ingest.__file__).with_name("management"))), "ingest")
_OWN = {"activate": activate.Command, "grant": grant.Command}
_NEED_NO_DATABASE = {"fixtures", "policies", "rehearse", "test_alerts"}


def _command(name: str) -> BaseCommand:
    return _OWN[name]() if name in _OWN else load_command_class(_APP_OF[name], name)


def _check(name: str, arguments: list[str]) -> None:
    if name not in _NEED_NO_DATABASE and not {"-h", "--help"} & set(arguments):
        check_database()


class Command(BaseCommand):
    help = "Runs one of Inorder's commands. Each has its own --help."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", choices=sorted({*_OWN, *_APP_OF}))
        parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...")

    def run_from_argv(self, argv: list[str]) -> None:
        if argv[2:] and argv[2] in {*_OWN, *_APP_OF}:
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
        _check(name, rest)
        call_command(_command(name), *rest, stdout=options.get("stdout"), stderr=options.get("stderr"))
