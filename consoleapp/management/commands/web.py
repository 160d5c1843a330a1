import os
from typing import Any

from django.core.management.base import CommandError, CommandParser

from consoleapp.management.commands import serve
from consoleapp.serve import supervisor
from consoleapp.serve.address import Address
from consoleapp.serve.children import WEB_PROCESSES, Plan

# What each host would otherwise make for itself.
SHARED = {
    "INORDER_SECRET_KEY": "a sign-in would hold on one host only. Make one with: openssl rand -hex 32",
    "REDIS_URL": "workers on other hosts would not hear of new events. To run without Redis, set it to `none`.",
}


class Command(serve.Command):
    help = "Runs only the web server. It never migrates or activates a policy: it waits until `migrate` has."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_address(parser)
        parser.add_argument("--processes", type=serve.worker_count, default=WEB_PROCESSES, help="Default: %(default)s.")
        parser.add_argument("--intake-only", action="store_true", help="Answer only /in/, /healthz and /readyz.")

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        embedded, intake_only = not os.environ.get("DATABASE_URL"), options["intake_only"]
        for name, otherwise in SHARED.items():
            if not (embedded or os.environ.get(name)):
                raise CommandError(f"Set {name}, to the same value on every host. Otherwise {otherwise}")
        address = Address.resolve(host, port)
        plan = Plan(address, workers=0, web_processes=options["processes"], intake_only=intake_only)
        supervisor.serve(plan, on_ready=lambda: self.announce(address, embedded, has_console=not intake_only))
