import re
import time
from pathlib import Path

from tests.benchmarks import batches, driving, workload

TIMES_AS_MANY = 10

# A copy's ids and aggregates get a prefix, in its bytes too. It has only the rows that a replay reads.
_COPY = """
    INSERT INTO ingest_event (
        id, stream, external_id, aggregate_id, epoch, version, type, deleted, fingerprint, size, occurred_at,
        received_at, processed_at, state, reason
    )
    SELECT id + {copy} * {last}, stream, '{copy}' || external_id, '{copy}' || aggregate_id, epoch, version, type,
        deleted, fingerprint, size + 2, occurred_at, received_at, processed_at, state, reason
    FROM ingest_event WHERE id <= {last};
    INSERT INTO ingest_payload (stream, event_id, headers, body)
    SELECT stream, event_id + {copy} * {last}, headers,
        convert_to(replace(convert_from(body, 'UTF8'), 'id": "', 'id": "{copy}'), 'UTF8')
    FROM ingest_payload WHERE event_id <= {last};
    INSERT INTO ingest_projection (
        stream, generation, aggregate_id, epoch, version, revision, state, deleted, event_id, occurred_at, updated_at
    )
    SELECT stream, generation, '{copy}' || aggregate_id, epoch, version, revision, state, deleted,
        event_id + {copy} * {last}, occurred_at, updated_at
    FROM ingest_projection WHERE event_id <= {last}
        AND generation = (SELECT generation FROM ingest_stream WHERE name = stream)
"""


def run(scale):
    """An unthrottled replay, until compared, beside live intake plus apply of the same events; and its memory."""
    aggregates = max(1, int(5000 * scale))
    requests = workload.in_requests(workload.shuffled(aggregates))
    events = aggregates * workload.VERSIONS
    for name, other in (("latest", "sequence"), ("sequence", "latest")):
        with driving.serving(batches.STREAMS) as service:
            driving.seconds_until_applied(service, other, workload.in_requests(workload.shuffled(200, "warm")))
            live = driving.seconds_until_applied(service, name, requests)
            seconds, peak = replay(service, name, aggregates)
            driving.report(name, events / seconds, {"live": events / live}, "events/s replayed")
            if name == "sequence":
                multiply(service)
                seconds, larger_peak = replay(service, name, aggregates * TIMES_AS_MANY)
                print(
                    f"  memory     {larger_peak:.0f} MiB at {events * TIMES_AS_MANY:,} events "
                    f"({events * TIMES_AS_MANY / seconds:,.0f} events/s)   "
                    f"{peak:.0f} MiB at {events:,} ({larger_peak / peak:.2f}x)"
                )


def replay(service, stream, aggregates):
    """Its seconds, and the peak resident MiB of a worker that has done nothing else."""
    driving.until(lambda: service.pids("work operate"))
    [worker] = service.pids("work operate")
    began = time.perf_counter()
    path = f"replays/{service.api('replays', {'stream': stream, 'destination': f'of-{aggregates}'}).json['id']}"
    driving.until(lambda: service.api(path).json["status"] != "running")
    seconds, found = time.perf_counter() - began, service.api(path).json
    assert (found["status"], found["folded"], found["failed"]) == ("done", aggregates * workload.VERSIONS, 0), found
    assert found["diff"] == {"same": aggregates, "changed": 0, "only_live": 0, "only_replay": 0}, found
    states = """
        SELECT state->>'n', count(*) FROM ingest_projection JOIN ingest_replay AS replay USING (stream, generation)
        WHERE replay.id = %s GROUP BY 1
    """
    assert driving.query(service, states, found["id"]) == [(str(workload.VERSIONS), aggregates)]
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker}/status").read_text())[1]) / 1024


def multiply(service):
    """Sending as many over HTTP would take minutes. The restart gives the next replay a fresh worker."""
    service.stop()
    [(last,)] = driving.query(service, "SELECT max(id) FROM ingest_event")
    for copy in range(1, TIMES_AS_MANY):
        driving.query(service, _COPY.format(copy=copy, last=last))
    driving.query(service, "ANALYZE")
    service.start()
