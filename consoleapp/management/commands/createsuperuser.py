from typing import Any

from django.contrib.auth.management.commands import createsuperuser
from django.core.management.base import CommandError
from django.db.models.signals import post_save, pre_save

from consoleapp.access import people
from consoleapp.management import shell
from consoleapp.models import Role
from ingest import audit


class Command(createsuperuser.Command):
    help = "Makes an admin."

    def handle(self, *args: Any, **options: Any) -> None:
        # Django's command asks for the name itself, and does not return the user.
        pre_save.connect(_refuse_namesake, self.UserModel)
        post_save.connect(_audit, self.UserModel)
        try:
            super().handle(*args, **options)
        finally:
            pre_save.disconnect(_refuse_namesake, self.UserModel)
            post_save.disconnect(_audit, self.UserModel)


def _refuse_namesake(instance: Any, **signal: Any) -> None:
    if other := people.with_name(instance.get_username()).first():
        raise CommandError(f"There is already a user named {other.get_username()}.")


def _audit(instance: Any, **signal: Any) -> None:
    audit.record(shell.actor(), "add_user", "", detail=f"{instance.get_username()} as {Role.ADMIN}")
