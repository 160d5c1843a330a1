from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Schema
from pydantic import Field

from consoleapp.api.auth import actor
from consoleapp.api.filters import given
from consoleapp.api.shapes import Note, Page, Paging, Text
from ingest import audit
from ingest.alerts import acknowledgements, incidents, notifications
from ingest.deadletters import stale_resets
from ingest.models import Alert
from ingest.streams import configuration
from ingest.values.errors import BadRequest

router = Router(tags=["Alerts"])


class AlertQuery(Paging):
    stream: Text = ""
    destination: Text = ""
    kind: Alert.Kind | None = None
    closed: bool = False


class AlertOut(Schema):
    id: int
    kind: str
    stream: str | None
    destination: str | None
    aggregate_id: str | None
    process: str | None
    opened_at: datetime
    closed_at: datetime | None
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    detail: str | None = Field(description="What happened, for an open alert that reports an incident.")


@router.get("", response=Page[AlertOut])
def list_alerts(request: HttpRequest, query: Query[AlertQuery]) -> dict[str, Any]:
    """The open ones, unless `closed` is true."""
    filters = given(stream=query.stream, destination=query.destination, kind=query.kind)
    rows = Alert.objects.filter(closed_at__isnull=not query.closed, **filters)
    return query.of(rows, lambda page: list(map(_present, page)))


@router.post("/test", response=dict[str, str | None])
def send_test(request: HttpRequest) -> dict[str, str | None]:
    """Send a test to wherever `[alerts]` points. Gives each channel's problem, or null where it was taken."""
    if (paging := configuration().alerts) is None:
        raise BadRequest("The streams file has no [alerts] table. Add one with url_env or email.")
    audit.record(actor(request), "test_alerts", "")
    return notifications.send_test(paging)


@router.post("/{int:id}/acknowledge", response=AlertOut)
def acknowledge_alert(request: HttpRequest, id: int, body: Note = Note()) -> dict[str, Any]:
    """Say that someone is on it. It stays open until its cause is gone.

    These kinds close: `refold_failed`, `stale_events`, `database_rollback`, `messages_lost` and `reload_refused`.
    """
    acknowledgements.acknowledge(id, actor(request), body.note)
    return _present(Alert.objects.get(pk=id))


@router.post("/{int:id}/acknowledge-group", response=dict[str, int])
def acknowledge_group(request: HttpRequest, id: int, body: Note = Note()) -> dict[str, int]:
    """This one, and the older open ones of its kind, stream and destination."""
    return {"acknowledged": acknowledgements.acknowledge_group(id, actor(request), body.note, up_to=id)}


@router.post("/{int:id}/accept-reset", response=AlertOut)
def accept_stale_reset(request: HttpRequest, id: int, body: Note = Note()) -> dict[str, Any]:
    """For `stale_events`: the producer did start counting again, so its new events move to the next epoch."""
    stale_resets.accept(id, actor(request), body.note)
    return _present(Alert.objects.get(pk=id))


def _present(alert: Alert) -> dict[str, Any]:
    stored = {key: getattr(alert, key) or None for key in AlertOut.model_fields if key != "detail"}
    return stored | {"detail": None if alert.closed_at else incidents.latest_note(alert.kind, alert.stream) or None}
