"""Picks the next batch of a stream, and takes a lease on its aggregates.

Workers share one sweep over the aggregates in the order of their ids. A hot aggregate fills at most
one batch in each sweep, so it cannot starve the others, and an aggregate's events come together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from ingest.db import skip_scan, sql
from ingest.streams import Policy
from ingest.values import exact_json
from ingest.values.lifecycle import Trigger

MAX_EVENTS = 2000
MAX_BYTES = 16 << 20
# A batch this small costs little more than its statements.
FEW_TASKS = 20
_SHORT_PAGE = 50
# What a lease allows beyond one projector call.
LEASE_MARGIN = timedelta(seconds=15)

_IS_APPLYING = "paused_at IS NULL AND NOT unsettled"
_BUSY = skip_scan.streams("ingest_task", "aggregate_id, id + 0")
_WITH_WORK = f"SELECT name, policy_digest FROM ingest_stream WHERE name = ANY (ARRAY({_BUSY})) AND {_IS_APPLYING}"
_LOCK = f"""
    -- A lease that is lost with the server is lost with its worker's connection, so it need not wait for the disk.
    SELECT name, policy_digest, generation, swept_to, sweep_began_at, clock_timestamp(), revision_floor,
           set_config('synchronous_commit', 'off', true)
    FROM ingest_stream WHERE name = ANY (%(streams)b::text[]) AND {_IS_APPLYING} FOR UPDATE
"""
_LEASED = "SELECT stream, aggregate_ids FROM ingest_lease WHERE stream = ANY (%(streams)b::text[])"
_TASK = "id, aggregate_id, event_id, trigger, size, batch_limit, read_under"
_FIRST_TASKS = f"""
    SELECT name, task.* FROM unnest(%(streams)b::text[]) AS name, LATERAL (
        SELECT {_TASK} FROM ingest_task WHERE stream = name ORDER BY aggregate_id, id + 0 LIMIT {FEW_TASKS + 1}
    ) AS task
"""
_TASKS = f"""
    SELECT {_TASK} FROM ingest_task
    -- Tasks that came after a sweep began wait for the next, or rising ids could keep it from ever ending.
    WHERE stream = %(stream)s AND aggregate_id >= %(start)s AND (queued_at > %(began)s) IS NOT TRUE
    ORDER BY aggregate_id, id + 0 LIMIT {{limit}}
"""
_LEASES = sql.Rows("lease", "stream text, aggregates json, tasks json, batch_limit int4, seconds float8")
_LEASE = f"""
    INSERT INTO ingest_lease (stream, aggregate_ids, task_ids, batch_limit, backend_pid, expires_at)
    SELECT stream, aggregates::jsonb, tasks::jsonb, batch_limit, pg_backend_pid(), now() + seconds * interval '1 s'
    FROM {_LEASES} RETURNING stream, id
"""
_SWEPT = """
    UPDATE ingest_stream SET swept_to = %(swept_to)s, sweep_began_at = %(began)s::timestamptz WHERE name = %(stream)s
"""


class Task(NamedTuple):
    id: int
    aggregate_id: str
    event_pk: int | None
    trigger: str
    size: int
    batch_limit: int | None = None
    read_under: int | None = None


class _Sweep(NamedTuple):
    generation: int
    swept_to: str
    began: datetime | None
    now: datetime
    revision_floor: int
    leased: set[str]


@dataclass
class Batch:
    policy: Policy
    generation: int
    tasks: list[Task] = field(default_factory=list)
    # Below MAX_EVENTS only while the cause of a crash is being narrowed down.
    limit: int = MAX_EVENTS
    size: int = 0
    is_full: bool = False
    lease_pk: int = 0
    revision_floor: int = 0

    def fill(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            limit = min(self.limit, task.batch_limit or MAX_EVENTS)
            if self.tasks and (len(self.tasks) >= limit or self.size + task.size > MAX_BYTES):
                self.is_full = True
                return
            self.tasks.append(task)
            self.limit, self.size = limit, self.size + task.size


def streams_with_work(policies: Collection[Policy]) -> list[str]:
    """Only those whose active policy is this process's."""
    # A plan that was kept while the queue was empty would scan a whole backlog.
    active = dict(sql.run(_WITH_WORK))
    return [policy.name for policy in policies if policy.name in active and active[policy.name] == policy.digest]


@sql.brief()
def claim(policy: Policy) -> Batch | None:
    if (sweep := _lock([policy]).get(policy.name)) is None:
        return None
    batch, began = Batch(policy, sweep.generation, revision_floor=sweep.revision_floor), sweep.began
    if began:
        batch.fill(_sweep(policy.name, sweep.swept_to, began, sweep.leased))
    if not batch.is_full:
        began = sweep.now
        batch.fill(_sweep(policy.name, "", None, sweep.leased | {task.aggregate_id for task in batch.tasks}))
    place = (_after(batch.tasks[-1].aggregate_id), began) if batch.is_full else ("", None)
    if batch.tasks and place != (sweep.swept_to, sweep.began):
        sql.run(_SWEPT, {"stream": policy.name, "swept_to": place[0], "began": place[1]})
    return batch if _lease([batch]) else None


@sql.brief()
def claim_together(policies: Sequence[Policy]) -> tuple[list[Batch], list[Policy]]:
    """The batches of the streams that have only a few new events, and the streams that need a turn of their own.

    A stream that is locked is left out, since waiting for it would hold up the others.
    """
    sweeps, queued = _lock(policies, "SKIP LOCKED"), defaultdict(list)
    for stream, *task in sql.run(_FIRST_TASKS, {"streams": sql.Array("text", list(sweeps))}):
        queued[stream].append(Task._make(task))
    batches, others, count, size = [], [], 0, 0
    for policy in policies:
        if not (tasks := queued.get(policy.name)):
            continue
        sweep = sweeps[policy.name]
        batch = Batch(policy, sweep.generation, revision_floor=sweep.revision_floor)
        batch.fill(task for task in tasks if task.aggregate_id not in sweep.leased)
        if (
            _are_few_and_new(policy, tasks)
            and count + len(batch.tasks) <= MAX_EVENTS
            and size + batch.size <= MAX_BYTES
        ):
            batches.append(batch)
            count, size = count + len(batch.tasks), size + batch.size
        else:
            others.append(policy)
    # Longest waiting first, in case there is no room or time for all.
    return sorted(_lease(batches), key=lambda batch: min(batch.tasks)), others


def _are_few_and_new(policy: Policy, tasks: list[Task]) -> bool:
    """An operator's task can mean a long rebuild, and one with a limit was in a batch that failed."""
    return len(tasks) <= FEW_TASKS and all(
        task.trigger == Trigger.FIRST and not task.batch_limit and task.read_under in (None, policy.reading_digest)
        for task in tasks
    )


@sql.brief()
def claim_aggregates(policy: Policy, aggregate_ids: set[str]) -> Batch | None:
    """A lease on those that are free, for work that has no tasks."""
    if (sweep := _lock([policy]).get(policy.name)) is None:
        return None
    tasks = [Task(0, id, None, "", 0) for id in aggregate_ids - sweep.leased]
    batch = Batch(policy, sweep.generation, tasks, revision_floor=sweep.revision_floor)
    return batch if _lease([batch]) else None


def _lock(policies: Sequence[Policy], option: str = "") -> dict[str, _Sweep]:
    """Only those that are applying, under this process's policy."""
    digests = {policy.name: policy.digest for policy in policies}
    params = {"streams": sql.Array("text", list(digests))}
    locked = sql.run(_LOCK + option, params)
    sweeps = {name: _Sweep._make([*row[:5], set()]) for name, digest, *row in locked if digest == digests[name]}
    for stream, aggregate_ids in sql.run(_LEASED, params) if sweeps else ():
        if stream in sweeps:
            sweeps[stream].leased.update(aggregate_ids)
    return sweeps


def _lease(batches: list[Batch]) -> list[Batch]:
    """Those that have tasks."""
    by_stream = {batch.policy.name: batch for batch in batches if batch.tasks}
    rows = [
        (
            stream,
            exact_json.dumps({task.aggregate_id for task in batch.tasks}),
            exact_json.dumps([task.id for task in batch.tasks]),
            batch.limit,
            (batch.policy.projector_timeout + LEASE_MARGIN).total_seconds(),
        )
        for stream, batch in by_stream.items()
    ]
    for stream, pk in sql.run(_LEASE, _LEASES(rows)) if rows else ():
        by_stream[stream].lease_pk = pk
    return list(by_stream.values())


def _sweep(stream: str, start: str, began: datetime | None, taken: set[str]) -> Iterator[Task]:
    # A short first page is enough to step over a hot aggregate that another worker has.
    page = _SHORT_PAGE if taken else MAX_EVENTS
    while True:
        rows = sql.run(_TASKS.format(limit=page + 1), {"stream": stream, "start": start, "began": began})
        if len(rows) <= page or page == MAX_EVENTS or rows[-1][1] in taken:
            yield from (Task._make(row) for row in rows if row[1] not in taken)
            if len(rows) <= page:
                return
            start = _after(rows[-1][1])
        page = MAX_EVENTS


def _after(aggregate_id: str) -> str:
    """The lowest id that sorts after this one."""
    return aggregate_id + "\x01"
