"""Deliveries on the databases that users have: one that is some way off, and one where a snapshot stays open."""

import contextlib
import itertools
import json
import statistics
import tempfile
import time
import timeit

import psycopg

from tests.benchmarks import deliveries, driving, workload
from tests.benchmarks.baselines import job_each
from tests.support.delay import delayed
from tests.support.receiver import SECRET
from tests.support.service import Service

ROUND_TRIP_SECONDS = 0.002
FIFTHS = 5


def distant(scale):
    """Deliveries with 2 ms to the database, against the same proxy with no delay."""
    backlogs = {
        "many": workload.shuffled(max(1, int(400 * scale))),
        "one": [of_one_aggregate(version + 1) for version in range(max(FIFTHS, int(800 * scale)))],
    }
    rates, measured = {}, []
    with deliveries.receiving() as url:
        for round_trip in (0, ROUND_TRIP_SECONDS):
            with serving(url, round_trip) as service:
                measured.append(1000 * seconds_to_answer(service.env["DATABASE_URL"]))
                for name, bodies in backlogs.items():
                    rates[name, round_trip] = overall(drain(service, url, bodies))
    print("  A round trip takes {1:.2f} ms, and {0:.2f} with no delay.".format(*measured))
    for name in backlogs:
        driving.report(name, rates[name, ROUND_TRIP_SECONDS], {"with no delay": rates[name, 0]}, "deliveries/s")


def snapshot(scale):
    """50,000 deliveries while another client holds a snapshot open, against a fifth as many with none."""
    aggregates = max(1, int(500 * scale))
    with deliveries.receiving() as url, serving(url) as service:
        usual = overall(drain(service, url, workload.shuffled(aggregates, "usual")))
        with psycopg.connect(service.env["DATABASE_URL"]) as reader:
            reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            reader.execute("SELECT 1")
            marks = drain(service, url, workload.shuffled(FIFTHS * aggregates, "held"))
            assert reader.execute("SELECT count(*) FROM ingest_delivery").fetchone() == (
                aggregates * workload.VERSIONS,
            )
    for fifth in itertools.pairwise(marks):
        driving.report(f"to {fifth[1][0]:,}", overall(fifth), {"with no snapshot": usual}, "deliveries/s")


def seconds_to_answer(url):
    """The median for a query that does nothing."""
    with psycopg.connect(url, autocommit=True) as connection:
        return statistics.median(timeit.repeat(lambda: connection.execute("SELECT"), number=1, repeat=100))


def of_one_aggregate(version):
    event = json.loads(workload.body("sub_hot", 1))
    return json.dumps(event | {"id": f"evt_{version:016x}", "version": version}).encode()


@contextlib.contextmanager
def serving(url, round_trip=None):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        service = Service(folder, deliveries.streams_file(f"{url}/fast"), env={"SIGNING": SECRET})
        if round_trip is not None:
            service.env["DATABASE_URL"] = stack.enter_context(delayed(service.env["DATABASE_URL"], round_trip))
        with service:
            yield service


def drain(service, url, bodies):
    """How many had arrived and when: at the start, and after each fifth. It asks the receiver, not the database."""

    def recorded():
        return service.api("destinations/crm").json["counts"]["delivered"]

    def mark(least):
        driving.until(lambda: job_each.post(f"{url}/progress", b"{}")["received"] >= least)
        progress = job_each.post(f"{url}/progress", b"{}")
        return progress["received"], progress["last_at"]

    total, before = len(set(bodies)), recorded()
    service.api("destinations/crm/pause", {})
    driving.seconds_until_applied(service, "ledger", workload.in_requests(bodies))
    marks = [(0, time.monotonic())]
    service.api("destinations/crm/resume", {})
    marks += [mark(total * (fifth + 1) // FIFTHS) for fifth in range(FIFTHS)]
    driving.until(lambda: recorded() == before + total)
    assert job_each.post(f"{url}/tally", b"{}") == {"received": total, "out_of_order": 0}
    return sorted(set(marks))


def overall(marks):
    (first, began), *_, (last, ended) = marks
    return (last - first) / (ended - began)
