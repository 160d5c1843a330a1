"""What a stream's policy page offers."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from ninja import Query, Router, Schema
from pydantic import Field

from consoleapp.api.filters import given
from consoleapp.api.shapes import Page, Paging, Text
from consoleapp.streams import dry_run, policy_text
from consoleapp.ui.screens import policy_of
from ingest.models import PolicyChange
from ingest.streams import configuration
from ingest.values.exact_json import storable_text

router = Router(tags=["Streams"])


class PolicyOut(Schema):
    at: datetime
    policy: dict[str, Any]


class Sample(Schema):
    payload: str = Field(description="An event, as JSON text.")
    headers: str = Field("", description="One on each line, as Name: value.")


class FieldOut(Schema):
    name: str
    value: str
    place: str


class TrialOut(Schema):
    error: str | None
    fields: list[FieldOut]


@router.get("/{name}/policies", response=Page[PolicyOut])
def list_past_policies(request: HttpRequest, name: Text, query: Query[Paging]) -> dict[str, Any]:
    return query.of(PolicyChange.objects.filter(**given(stream=name)), list)


@router.get("/{name}/policy.md")
def export_policy(request: HttpRequest, name: Text) -> HttpResponse:
    intake = request.build_absolute_uri(reverse("ingest:receive", args=[name]))
    text = policy_text.markdown(policy_of(name), intake, configuration().path)
    return HttpResponse(text, content_type="text/markdown; charset=utf-8")


@router.post("/{name}/try", response=TrialOut)
def try_a_payload(request: HttpRequest, name: Text, body: Sample) -> dict[str, Any]:
    """What intake would read from it. Nothing is stored."""
    found = dry_run.attempt(policy_of(name), storable_text(body.payload), storable_text(body.headers))
    return {"error": found.error or None, "fields": [field._asdict() for field in found.fields]}
