from datetime import datetime
from typing import Any

from django.http import Http404, HttpRequest
from ninja import Query, Router, Schema, Status
from pydantic import Field

from consoleapp.access.masks import Mask
from consoleapp.api.auth import actor
from consoleapp.api.filters import OperationFilter, given
from consoleapp.api.shapes import Duration, Note, Page, Paging, Text
from consoleapp.audit import entries
from ingest.models import Operation
from ingest.operations import control
from ingest.operations.words import Action, Ending, Forecast

router = Router(tags=["Operations"])


class Start(Note):
    rate: float | None = Field(default=None, description="Items a second. Without it, as fast as possible.")


class NewOperation(Start):
    action: Action
    filter: dict[str, Any] = Field(description=f"Any of {', '.join(OperationFilter.model_fields)}. {{}} is all.")
    extend_by: Duration | None = None


class OperationOut(Schema):
    id: int
    action: str
    filter: dict[str, Any]
    status: str
    note: str
    actor: str
    rate: float | None
    total: int
    preview: dict[str, int] = Field(description="How many items have each forecast.")
    previewed: int = Field(description="Below total while a large preview is being finished.")
    acted: int
    outcomes: dict[str, int] = Field(description="How many items have each final outcome.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class OperationQuery(Paging):
    stream: Text = Field("", description="Those that were filtered to it, or have acted on something of it.")


class ItemQuery(Paging):
    forecast: Forecast | None = None
    outcome: Ending | None = None


class ItemOut(Schema):
    id: int = Field(description="Of a letter or a gap.")
    position: int
    forecast: str | None
    acted: bool
    outcome: str | None


@router.get("", response=Page[OperationOut])
def list_operations(request: HttpRequest, query: Query[OperationQuery]) -> dict[str, Any]:
    rows = entries.operations_in(query.stream) if given(stream=query.stream) else Operation.objects.all()
    return query.of(rows, lambda page: [_present(request, one) for one in page])


@router.post("", response=OperationOut)
def create_operation(request: HttpRequest, body: NewOperation) -> dict[str, Any]:
    """Freeze the set that matches now, and preview it. Nothing is done until it is started."""
    selection = OperationFilter.strictly(body.filter).selection(Mask.streams(request))
    made = control.create(body.action, selection, actor(request), body.note, body.rate, body.extend_by)
    return _present(request, made)


@router.get("/{int:id}", response=OperationOut)
def get_operation(request: HttpRequest, id: int) -> dict[str, Any]:
    return _present(request, _operation(id))


@router.get("/{int:id}/items", response=Page[ItemOut])
def list_items(request: HttpRequest, id: int, query: Query[ItemQuery]) -> dict[str, Any]:
    """In the order of acting."""
    items = _operation(id).items.filter(**given(forecast=query.forecast, outcome=query.outcome))
    found = list(items.filter(position__gt=query.cursor or 0).order_by("position")[: query.limit + 1])
    return {
        "items": [
            {"id": item.item_id, "position": item.position, "acted": item.acted}
            | {"forecast": item.forecast or None, "outcome": item.outcome or None}
            for item in found[: query.limit]
        ],
        "next": str(found[-2].position) if len(found) > query.limit else None,
    }


@router.post("/{int:id}/start", response={202: OperationOut})
def start_operation(request: HttpRequest, id: int, body: Start = Start()) -> Status[dict[str, Any]]:
    """Also resumes a paused operation, or one that stopped because its sample failed."""
    return Status(202, _present(request, control.start(id, actor(request), body.note, body.rate)))


@router.post("/{int:id}/pause", response=OperationOut)
def pause_operation(request: HttpRequest, id: int, body: Note = Note()) -> dict[str, Any]:
    return _present(request, control.pause(id, actor(request), body.note))


@router.post("/{int:id}/cancel", response=OperationOut)
def cancel_operation(request: HttpRequest, id: int, body: Note = Note()) -> dict[str, Any]:
    """What has been acted on stays so."""
    return _present(request, control.cancel(id, actor(request), body.note))


def _operation(pk: int) -> Operation:
    if (operation := Operation.objects.filter(pk=pk).first()) is None:
        raise Http404("There is no such operation.")
    return operation


def _present(request: HttpRequest, operation: Operation) -> dict[str, Any]:
    own = {"filter": Mask.filter(request, operation.filter), "previewed": operation.forecast_to}
    own |= {"acted": operation.acted_to}
    return {key: getattr(operation, key) for key in OperationOut.model_fields.keys() - own.keys()} | own
