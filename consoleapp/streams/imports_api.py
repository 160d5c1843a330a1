"""Importing a file."""

from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Schema
from ninja.errors import HttpError
from pydantic import Field

from consoleapp.api.shapes import Text
from consoleapp.streams import upload
from consoleapp.ui.screens import policy_of
from ingest.sources.bodies import MAX_BYTES
from ingest.values.errors import BadRequest

router = Router(tags=["Streams"])
_FILE = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


class ImportOptions(Schema):
    dry_run: bool = Field(False, description="Write nothing, and answer what a real run would.")
    file_name: Text = Field("an upload", description="For the audit log.")
    note: str = ""


class FaultOut(Schema):
    line: int
    id: str
    reason: str
    error: str


class ImportOut(Schema):
    dry_run: bool
    accepted: int
    duplicates: int
    conflicts: int
    invalid: int
    errors: list[FaultOut] = Field(description=f"The first {upload.MAX_FAULTS_SHOWN} invalid events and conflicts.")
    stopped: str | None = Field(description="Where and why the file could not be read to its end.")
    missing_pages: str | None = Field(description="Says so if the file is only some pages of a list.")


@router.post(
    "/{name}/imports",
    response=ImportOut,
    openapi_extra=_FILE,
    description=f"The body is the file: up to {upload.LIMIT}.",
)
def import_a_file(request: HttpRequest, name: Text, options: Query[ImportOptions]) -> dict[str, Any]:
    # A mistyped dry_run must not become a real run.
    if unknown := request.GET.keys() - ImportOptions.model_fields.keys():
        raise BadRequest(f"Unknown parameter {min(unknown)}; use {', '.join(ImportOptions.model_fields)}.")
    if (request.content_type or "").startswith("multipart/"):
        raise BadRequest("Send the file itself as the request's body, not a form: with curl, --data-binary @FILE.")
    policy, announced = policy_of(name), int(request.META.get("CONTENT_LENGTH") or 0)
    try:
        if announced > MAX_BYTES:
            raise upload.TooLarge
        if not (raw := request.read(announced)) or len(raw) < announced:
            raise BadRequest("Send the whole file as the request's body.")
        result = upload.take(request, policy, raw, options.file_name, options.note, options.dry_run)
    except upload.TooLarge as error:
        raise HttpError(413, str(error)) from None
    return vars(result.tally) | {
        "dry_run": result.dry_run,
        "errors": result.faults,
        "stopped": result.tally.stopped or None,
        "missing_pages": result.tally.missing_pages or None,
    }
