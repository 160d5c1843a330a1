from datetime import datetime
from typing import Any

from django.db.models import Q
from django.http import Http404, HttpRequest
from ninja import Query, Router, Schema
from pydantic import Field

from consoleapp.access.masks import Mask
from consoleapp.api.auth import actor
from consoleapp.api.filters import given
from consoleapp.api.shapes import Limit, Note, Page, Text
from ingest.deadletters import letters
from ingest.models import Cause, CauseHour

router = Router(tags=["Causes"])


class CauseQuery(Limit):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}_-?[0-9]{1,19}$")
    stream: Text = ""
    destination: Text = ""
    reason: Text = ""


class CauseOut(Schema):
    id: str = Field(description="Text, since many JSON readers would round so long a number.")
    stream: str
    destination: str | None
    reason: str
    pattern: str = Field(description="The error, with its ids and numbers blanked.")
    count: int = Field(description="How many are dead now.")
    first_seen_at: datetime
    last_seen_at: datetime
    note: str


class CauseDetailOut(CauseOut):
    trend: list[tuple[datetime, int]] = Field(description="Hours of the last week, and how many died in each.")


@router.get("", response=Page[CauseOut])
def list_causes(request: HttpRequest, query: Query[CauseQuery]) -> dict[str, Any]:
    """The dead letters in groups, largest first."""
    rows = Cause.objects.filter(count__gt=0, **given(**query.model_dump(exclude={"limit", "cursor"})))
    if query.cursor:
        count, pk = map(int, query.cursor.split("_"))
        rows = rows.filter(Q(count__lt=count) | Q(count=count, pk__gt=pk))
    found = list(rows.order_by("-count", "pk")[: query.limit + 1])
    return {
        "items": [present(request, cause) for cause in found[: query.limit]],
        "next": f"{found[-2].count}_{found[-2].pk}" if len(found) > query.limit else None,
    }


@router.get("/{id}", response=CauseDetailOut)
def get_cause(request: HttpRequest, id: int) -> dict[str, Any]:
    if (cause := Cause.objects.filter(pk=id).first()) is None:
        raise Http404("There is no such cause.")
    trend = CauseHour.objects.filter(cause=cause).order_by("hour").values_list("hour", "count")
    return present(request, cause) | {"trend": list(trend)}


@router.post("/{id}/note", response=CauseOut)
def note_cause(request: HttpRequest, id: int, body: Note) -> dict[str, Any]:
    """Replace its note. An empty one removes it."""
    letters.note_cause(id, actor(request), body.note)
    return get_cause(request, id)


def present(request: HttpRequest, cause: Cause) -> dict[str, Any]:
    return {key: getattr(cause, key) for key in CauseOut.model_fields} | {
        "id": str(cause.pk),
        "destination": cause.destination or None,
        "pattern": Mask.of(request, cause.stream).text(cause.pattern, cause.reason),
    }
