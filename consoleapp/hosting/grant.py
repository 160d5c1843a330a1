from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from consoleapp.access import people
from consoleapp.access.roles import membership, role_of_user
from consoleapp.management.shell import actor
from consoleapp.models import Role
from ingest.values.errors import BadRequest, Conflict


class Command(BaseCommand):
    help = "Lets one of the site's users into the console, or changes their role. A superuser is an admin without it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", help="The name that they sign in with.")
        parser.add_argument("role", choices=Role.values)
        parser.add_argument("--note", default="", help="Why, for the audit log.")

    def handle(self, *, user: str, role: str, note: str, **options: Any) -> None:
        account = people.named(user)
        member = membership(account) if account else None
        try:
            if member is None:
                account = people.add(user, "", Role(role), actor(), note)
            elif member.role != role:
                people.set_role(str(account.pk), Role(role), actor(), note)
        except (BadRequest, Conflict) as error:
            raise CommandError(error) from None
        disabled = "" if role_of_user(account) else " They are disabled, and stay so."
        self.stdout.write(f"{user} has the {role} role.{disabled}")
