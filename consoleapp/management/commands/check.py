import os
from typing import Any

import psycopg
from django.core.management.base import CommandError
from django.core.management.commands import check

from ingest.db import requirements
from ingest.management.checked import check_sources, checked_configuration


class Command(check.Command):
    help = "Check the streams file, its secrets and projectors, the database at DATABASE_URL, and the site's settings."

    def handle(self, *app_labels: Any, **options: Any) -> None:
        configuration = checked_configuration()
        check_sources(configuration.streams.values())
        self.stdout.write(f"{configuration.path} is valid.")
        for name, policy in configuration.streams.items():
            projector = policy.projector_name or "none"
            rules = (
                f"preset {policy.preset}, " * bool(policy.preset) + f"ordering {policy.ordering}, projector {projector}"
            )
            if policy.verify:
                self.stdout.write(f"  /in/{name}: {rules}, verify {policy.verify.scheme}")
            if source := policy.source:
                self.stdout.write(f"  {name}: {rules}, from the {source.title} {source.origin}")
        for name, destination in configuration.destinations.items():
            target = destination.target
            self.stdout.write(f"  {name}: sends the {destination.send} of {destination.stream} to {target}")
        if os.environ.get("DATABASE_URL"):
            self.check_database()
        super().handle(*app_labels, **options)

    def check_database(self) -> None:
        try:
            problem = requirements.unmet()
        except psycopg.OperationalError as error:
            # A build checks the streams file with no database at hand.
            self.stdout.write(f"The database was not checked: {error}")
            return
        if problem:
            raise CommandError(problem)
