from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django_rq.workers import get_worker
from redis import RedisError
from rq.serializers import JSONSerializer

from ingest import processes
from ingest.alerts import watchdog
from ingest.apps import is_hosted
from ingest.management.checked import checked_configuration
from ingest.replay import code
from ingest.store import sessions, wake
from ingest.worker.rq_worker import Worker


class Command(BaseCommand):
    help = "Run one RQ worker."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        # One queue to a worker: RQ can lose the job that a worker on several has just taken.
        parser.add_argument("queue", choices=list(wake.JOBS))

    def handle(self, *args: Any, queue: str, **options: Any) -> None:
        sessions.begin()
        checked_configuration()
        if queue == wake.OPERATE:
            code.take_snapshots()
        if wake.queue(queue) is None:
            if is_hosted():
                raise CommandError(
                    f"RQ_QUEUES has no {wake.queue_name(queue)!r}. Add it, or let the clock do the work."
                )
            raise CommandError("There is no Redis. Set REDIS_URL, or let the clock do the work.")
        watchdog.start()
        try:
            worker = get_worker(wake.queue_name(queue), worker_class=Worker, serializer=JSONSerializer)  # type: ignore[arg-type]
            processes.collect_less_often()
            worker.work(logging_level="WARNING")
        except RedisError as error:
            raise CommandError(f"Redis is away: {error}") from None
