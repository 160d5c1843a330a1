from typing import Any

from django.conf import settings
from django.core.management.commands import migrate

from consoleapp.management.activation import activate_and_report
from consoleapp.serve import schema
from ingest.management.checked import checked_configuration


class Command(migrate.Command):
    help = "Brings the database's tables up to date, then makes the streams file the active policy."
    is_a_deploy = False

    def run_from_argv(self, argv: list[str]) -> None:
        # Code also migrates, for a first command or a test database. That must not change a policy.
        self.is_a_deploy = True
        super().run_from_argv(argv)

    def handle(self, *args: Any, **options: Any) -> None:
        only_looks = options["plan"] or options["check_unapplied"] or options["prune"]
        if not self.is_a_deploy or only_looks or options["app_label"]:
            super().handle(*args, **options)
            return
        if has_file := settings.INORDER_STREAMS.exists():
            checked_configuration()
        with schema.one_at_a_time():
            super().handle(*args, **options)
            if has_file:
                activate_and_report(self.stdout)
            elif options["verbosity"]:
                self.stdout.write(f"There is no {settings.INORDER_STREAMS}, so no policy was activated.")
