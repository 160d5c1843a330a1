import getpass
from typing import Any

from django.contrib.auth.management.commands import changepassword
from django.core.management.base import CommandError

from consoleapp.access import people
from consoleapp.management import shell


class Command(changepassword.Command):
    help = "Sets a user's password, and lifts their sign-in block."

    def handle(self, *args: Any, **options: Any) -> str:
        name = options["username"] or getpass.getuser()
        if (user := people.named(name)) is None:
            raise CommandError(f"There is no user named {name}.")
        said = super().handle(*args, **options | {"username": user.get_username()})
        people.record_password_reset(user, shell.actor())
        return str(said)
