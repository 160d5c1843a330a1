"""Importing a file through the browser. The API's call shares `take`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, islice

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from consoleapp.access.masks import Mask
from consoleapp.access.roles import caller_of
from consoleapp.streams.imports import consequences
from consoleapp.ui.screens import Screen, policy_of
from ingest.sources import bodies, encoding
from ingest.sources.files import reader
from ingest.sources.files.imports import Fault, Import, ImportCounts
from ingest.streams import Policy
from ingest.values.errors import BadRequest

MAX_FAULTS_SHOWN = 100
# An upload holds one of the threads that intake needs, so it has a request's limits.
LIMIT = f"{bodies.MAX_BYTES >> 20} MiB after decompression and {bodies.MAX_EVENTS:,} events"


class TooLarge(BadRequest):
    def __init__(self) -> None:
        super().__init__(f"Nothing was stored: an upload may hold {LIMIT}. The import command takes any size.")


@dataclass(frozen=True)
class Result:
    dry_run: bool
    tally: ImportCounts
    faults: list[Fault]
    consequences: list[str]


@require_http_methods(["GET", "HEAD", "POST"])
def upload(request: HttpRequest, name: str) -> HttpResponse:
    policy, result, problem, file = policy_of(name), None, "", request.FILES.get("file")
    if file:
        raw, form = file.read(bodies.MAX_BYTES + 1), request.POST
        try:
            result = take(request, policy, raw, file.name or "", form.get("note", ""), "dry_run" in form)
        except BadRequest as error:
            problem = str(error)
    elif request.method == "POST":
        problem = "Choose a file."
    context = {"name": name, "policy": policy, "limit": LIMIT, "file": file, "result": result, "problem": problem}
    response = Screen(request).show("stream/import", "stream", **context)
    response.status_code = 400 if problem else 200
    return response


def take(request: HttpRequest, policy: Policy, raw: bytes, name: str, note: str, dry_run: bool) -> Result:
    _check_size(raw)
    faults: list[Fault] = []
    job = Import(policy, lambda found: faults.extend(found[: MAX_FAULTS_SHOWN - len(faults)]))
    messages = reader.messages(encoding.in_memory(raw))
    if dry_run:
        job.dry_run(messages)
    else:
        job.run(messages, name, caller_of(request).name, note)
    mask = Mask.of(request, policy.name)
    shown = [replace(fault, error=mask.text(fault.error, fault.reason)) for fault in faults]
    return Result(dry_run, job.tally, shown, list(consequences(policy, job.tally, dry_run)))


def _check_size(raw: bytes) -> None:
    """Before anything is stored. Damage is for the import itself to report."""
    sizes = accumulate(map(len, encoding.unpack(encoding.in_memory(raw))))
    with suppress(encoding.Damaged):
        if len(raw) > bodies.MAX_BYTES or any(size > bodies.MAX_BYTES for size in sizes):
            raise TooLarge
    with suppress(reader.Unreadable):
        if next(islice(reader.messages(encoding.in_memory(raw)), bodies.MAX_EVENTS, None), None):
            raise TooLarge
