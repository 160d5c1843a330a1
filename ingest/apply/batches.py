"""Runs batches: each is claimed, loaded, decided and written. Small ones of several streams share each step."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime

from django.db import Error
from django.utils import timezone

from ingest import ordering
from ingest.apply import claims, implied, leases, outdated, writer
from ingest.apply.claims import Batch
from ingest.apply.loading import loader
from ingest.apply.loading.loaded import Loaded
from ingest.apply.stream_projector import BatchProjector, Spent
from ingest.db import sql
from ingest.db.time_limit import TimeLimit
from ingest.erasure import scrub
from ingest.store import wake
from ingest.store.moves import Overtaken
from ingest.streams import Policy
from ingest.tracing import applying, spans
from ingest.values import safe_errors, tracebacks

logger = logging.getLogger(__name__)

# SQLSTATE classes that the content of a write can cause: bad data, a constraint, a limit, a trigger's RAISE.
_CAUSED_BY_CONTENT = ("22", "23", "54", "P0")
# A deadlock, or an event that moved to another partition while the write waited for it.
_CONFLICT = "40"


def run_next(policy: Policy) -> int:
    """Claim and run one batch. Returns how many tasks it claimed, or the most there can be if more are waiting."""
    if (batch := claims.claim(policy)) is None:
        return 0
    claimed = claims.MAX_EVENTS if batch.is_full else len(batch.tasks)
    if batch.is_full:
        wake.now(wake.APPLY, policy.name)
    try:
        run(batch)
    except Overtaken:
        leases.end(batch.lease_pk)
    except Error as error:
        kind = (getattr(error.__cause__, "sqlstate", None) or "")[:2]
        if kind in _CAUSED_BY_CONTENT:
            cause = str(error).partition("\n")[0]
            leases.blame(policy, batch.lease_pk, f"PostgreSQL refused the write: {cause}")
        else:
            leases.end(batch.lease_pk)
            if kind != _CONFLICT:
                raise
    except Exception as error:
        what = f"A batch of {policy.name} failed, and is tried again in parts"
        safe_errors.log(logger, what, error, stream=policy.name)
        leases.blame(policy, batch.lease_pk, tracebacks.describe(error), tracebacks.trace(error))
    return claimed


def may_run_together(policy: Policy) -> bool:
    """Not with its user's code, or a walk through a whole table, either of which could hold up the other streams."""
    return not (policy.runs_users_code or ":" in (policy.preset or "") or implied.are_possible(policy))


def run_together(policies: Sequence[Policy]) -> tuple[int, list[Policy]]:
    """Returns how many tasks it claimed, and the streams that need a turn of their own."""
    batches, others = claims.claim_together(policies)
    claimed = sum(len(batch.tasks) for batch in batches)
    try:
        run(*batches)
    except Exception:
        # Each runs alone next, which shows whose fault it was, and reports it.
        lease_pks = [batch.lease_pk for batch in batches]
        for pk in lease_pks - leases.end_unlocked(lease_pks).keys():
            leases.end(pk)
        others += [batch.policy for batch in batches]
    return claimed, others


def run(*batches: Batch) -> None:
    now, began_ns = timezone.now(), time.time_ns()
    if not (ready := list(filter(_is_ready, batches))):
        return
    with sql.brief(sum(len(batch.tasks) for batch in ready)):
        every = loader.load(ready, now)
    if sound := [loaded for loaded in every if not loaded.erased]:
        _decide_and_write(sound, now, began_ns)
    for loaded in every:
        if loaded.erased:
            # This ends the lease too. The batch's other aggregates are claimed again.
            scrub.scrub(loaded.policy.name, loaded.erased)


def _is_ready(batch: Batch) -> bool:
    """If its events have to change first, its lease ends, and they are claimed again."""
    if outdated.outdated(batch):
        outdated.read_again(batch)
    elif implied.store(batch):
        leases.end(batch.lease_pk)
    else:
        return True
    return False


def _decide_and_write(every: list[Loaded], now: datetime, began_ns: int) -> None:
    decided, spent = {}, Spent()
    # Only a batch that runs alone calls its user's code.
    with TimeLimit(every[0].policy.projector_timeout.total_seconds()) as limit:
        for loaded in every:
            projector = BatchProjector(loaded.batch, loaded.payloads, limit, spent)
            aggregates = loaded.aggregates.values()
            decided[loaded] = [ordering.decide(loaded.policy, aggregate, projector, now) for aggregate in aggregates]
    with ExitStack() as traces:
        if tracer := spans.tracer():
            for loaded, decisions in decided.items():
                traces.enter_context(applying.traced(tracer, loaded.policy.name, decisions, began_ns))
        writer.write(decided, timezone.now())
