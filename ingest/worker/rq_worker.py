"""RQ's worker, for jobs that are short, safe to repeat and sometimes long-lived."""

import logging
from typing import Any

from rq import SimpleWorker

from ingest.values import safe_errors
from ingest.worker import jobs

logger = logging.getLogger(__name__)


class Worker(SimpleWorker):
    """It does not fork: that would cost more than most batches do."""

    # RQ would wait up to a minute before it tried Redis again.
    max_connection_wait_time = 2.0

    def get_heartbeat_ttl(self, *args: Any, **options: Any) -> int:
        """A delivery job lasts as long as its backlog, and RQ must not forget the worker meanwhile."""
        return 7 * 24 * 3600

    def request_stop(self, *args: Any) -> None:
        jobs.stopping.set()
        self._stop_requested = True
        super().request_stop(*args)  # type: ignore[no-untyped-call]

    def handle_exception(self, job: Any, *exc_info: Any) -> None:
        """RQ would log the exception's message, which can quote a payload."""
        safe_errors.log(logger, f"The job {job.description} failed", exc_info[1])

    def handle_job_failure(self, *args: Any, **options: Any) -> None:
        """It would also keep that message in Redis, where no erasure reaches."""
        options["exc_string"] = "See the worker's log."
        super().handle_job_failure(*args, **options)

    def unsubscribe(self) -> None:
        """The process is about to end, and RQ's own way can wait a minute for its listening thread."""
