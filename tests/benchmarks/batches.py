import os

from tests.benchmarks import driving, workload
from tests.benchmarks.baselines import floor, inline, job_each, pgqueuer_jobs
from tests.support.service import VERIFY

ORDERINGS = {"latest": inline.latest, "sequence": inline.sequence}
STREAMS = "\n".join(f'[streams.{name}]\nordering = "{name}"\n{VERIFY}' for name in ORDERINGS)


def run(scale):
    """Shuffled batches of 1,000 over HTTP, until applied with their attempts."""
    aggregates = max(1, int(5000 * scale))
    bodies, url = workload.shuffled(aggregates), os.environ["DATABASE_URL"]
    # A job for each event takes so long that those baselines get a part of the work.
    few = workload.shuffled(max(1, aggregates // 10))
    for name, ordering in ORDERINGS.items():
        with driving.serving(STREAMS) as service:
            driving.seconds_until_applied(service, name, workload.in_requests(workload.shuffled(200, "warm")))
            driving.query(service, "CHECKPOINT")
            seconds = driving.seconds_until_applied(service, name, workload.in_requests(bodies))
            verify(service, name, aggregates + 200)
        baselines = {
            "inline": inline.rate(url, ordering, bodies),
            "django-rq": job_each.rate(name, few),
            "PgQueuer": pgqueuer_jobs.rate(url, ordering, few),
        }
        if name == "latest":
            baselines |= {"inline in one statement": inline.rate_at_once(url, bodies), "floor": floor.rate(url, bodies)}
        driving.report(name, len(bodies) / seconds, baselines)


def verify(service, stream, aggregates):
    events = aggregates * workload.VERSIONS
    counts = service.counts(stream)
    assert counts["applied"] + (counts["stale"] if stream == "latest" else 0) == events, counts
    assert counts["duplicates"] == round(events * workload.DUPLICATES), counts
    states = driving.query(
        service, "SELECT state->>'n', count(*) FROM ingest_projection WHERE stream = %s GROUP BY 1", stream
    )
    assert states == [(str(workload.VERSIONS), aggregates)], states
    own = "ingest_attempt_log AS attempt JOIN ingest_event AS event ON event.id = event_id WHERE event.stream = %s"
    finals = f"SELECT count(*), count(DISTINCT event_id) FROM {own} AND outcome IN ('applied', 'stale')"
    assert driving.query(service, finals, stream) == [(events, events)]
    backwards = f"""
        SELECT count(*) FROM (
            SELECT version < lag(version) OVER (PARTITION BY aggregate_id ORDER BY attempt.id) AS backwards
            FROM {own} AND outcome = 'applied'
        ) AS applied WHERE backwards
    """
    assert driving.query(service, backwards, stream) == [(0,)]
