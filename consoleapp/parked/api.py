from datetime import datetime
from functools import partial
from typing import Any

from django.db.models import Q
from django.http import HttpRequest
from ninja import Query, Router, Schema, Status
from pydantic import Field

from consoleapp.api.auth import actor
from consoleapp.api.filters import given
from consoleapp.api.shapes import Duration, Note, Page, Paging, Text, TextOrNull
from consoleapp.parked import fetching
from ingest.aggregates import gap_actions, gaps
from ingest.completeness.fetching.actions import fetch_now
from ingest.models import Gap
from ingest.models.fetching import FetchOutcome
from ingest.values.lifecycle import GapState

router = Router(tags=["Gaps"])


class GapQuery(Paging):
    stream: Text = ""
    aggregate_id: Text = ""
    held: bool = False


class TryOut(Schema):
    at: datetime
    first: int | str | None
    last: int | str | None
    outcome: FetchOutcome
    status: int | None
    stored: int = Field(description="How many of the missing versions it brought.")
    problem: TextOrNull


class FetchingOut(Schema):
    tries: list[TryOut] = Field(description="The latest, newest first.")
    next_at: datetime | None = Field(description="Null while a request is in flight, or the stream is paused.")
    holds_deadline: bool = Field(description="Fetching may still fill it, so it does not time out yet.")
    producer_problem: TextOrNull = Field(description="Why all requests to the producer are held back.")


class GapOut(Schema):
    id: int
    stream: str
    aggregate_id: str
    state: str
    epoch: int | None
    holder: int | None
    missing: list[tuple[int | str, int | str]]
    of_head: bool = Field(description="Only the producer's head says that these versions exist.")
    waiting: int
    # `missing` and `waiting` cover only the first of very many parked events.
    more: bool
    opened_at: datetime
    deadline: datetime | None
    fetching: FetchingOut | None


class Dismissal(Note):
    stream: Text = Field(min_length=1)


class Extension(Note):
    by: Duration


@router.get("", response=Page[GapOut])
def list_gaps(request: HttpRequest, query: Query[GapQuery]) -> dict[str, Any]:
    """Open and timed-out gaps. With `held`, the aggregates that miss nothing and wait behind their `holder`."""
    is_held = Q(state=GapState.HELD)
    rows = gaps.unclosed().filter(is_held if query.held else ~is_held, id__gt=0)
    rows = rows.filter(**given(stream=query.stream, aggregate_id=query.aggregate_id))
    return query.of(rows, partial(_present, request))


@router.post("/{int:id}/skip", response={202: dict[str, int]})
def skip_gap(request: HttpRequest, id: int, body: Note = Note()) -> Status[dict[str, int]]:
    """Stop waiting for the first missing range, and release the events after it."""
    gap_actions.skip(id, actor(request), body.note)
    return Status(202, {"id": id})


@router.post("/{int:id}/extend", response=GapOut)
def extend_gap(request: HttpRequest, id: int, body: Extension) -> dict[str, Any]:
    """Make the deadline later. The letters of a gap that has timed out are parked again."""
    gap_actions.extend(id, actor(request), body.note, body.by)
    return _present(request, [Gap.objects.get(pk=id)])[0]


@router.post("/{int:id}/fetch", response={202: dict[str, int]})
def fetch_gap(request: HttpRequest, id: int, body: Note = Note()) -> Status[dict[str, int]]:
    """Ask the producer now. For many gaps, start an operation with the action `fetch`."""
    fetch_now("", [id], actor(request), body.note)
    return Status(202, {"id": id})


@router.post("/{int:id}/dismiss", response=dict[str, int])
def dismiss_gap(request: HttpRequest, id: int, body: Note = Note()) -> dict[str, int]:
    """Close a gap behind a head that is wrong. No version is given up."""
    gap_actions.dismiss(id, actor(request), body.note)
    return {"id": id}


@router.post("/dismiss", response=dict[str, int])
def dismiss_gaps(request: HttpRequest, body: Dismissal) -> dict[str, int]:
    """Close every gap behind a head in one stream, as after a wrong list."""
    return {"dismissed": gap_actions.dismiss_all(body.stream, actor(request), body.note)}


def _present(request: HttpRequest, rows: list[Gap]) -> list[dict[str, Any]]:
    tried = fetching.of(request, rows)
    return [
        {key: getattr(report.gap, key) for key in ("id", "stream", "aggregate_id", "state", "epoch", "opened_at")}
        | {"missing": report.missing, "waiting": report.waiting_count, "more": report.more, "deadline": report.deadline}
        | {"holder": report.gap.holder_id, "of_head": report.gap.of_head, "fetching": tried.get(report.gap.pk)}
        for report in gaps.describe(rows)
    ]
