"""An aggregate's finished events, a page at a time, for a rebuild."""

from collections.abc import Iterator

from ingest.apply import queries
from ingest.apply.payloads import Payloads
from ingest.db import sql
from ingest.ordering.facts import Event
from ingest.streams import Policy

_BASELINE = "SELECT state::text FROM ingest_baseline WHERE stream = %(stream)s AND aggregate_id = %(aggregate)s"


def events(policy: Policy, aggregate_id: str, payloads: Payloads, newest_first: bool) -> Iterator[Event]:
    """See `Projector.history`."""
    page = queries.NEWEST_PAGE if newest_first else queries.HISTORY_PAGE
    if policy.ordering == "none":
        page = queries.UNORDERED_PAGE
    place = {"epoch": 2**63 - 1 if newest_first else -1, "version": "", "id": 0}
    while rows := sql.run(page, {"stream": policy.name, "aggregate": aggregate_id} | place):
        found = [event for event in map(queries.to_event, rows) if policy.projects(event.version, event.type)]
        payloads.prefetch_page(found)
        yield from found
        place = {"epoch": rows[-1][3], "version": rows[-1][4], "id": rows[-1][0]}


def baseline_state(policy: Policy, aggregate_id: str) -> bytes:
    return str(sql.run(_BASELINE, {"stream": policy.name, "aggregate": aggregate_id})[0][0]).encode()
