"""A `curl` command that a stream accepts, built from the places where it looks for fields."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from django.utils import timezone

from consoleapp.streams import example_events, example_proof
from ingest.inbox.reader import read_whole
from ingest.streams import Policy
from ingest.streams.signatures import StandardWebhooks

FILE = "event.json"


@dataclass(frozen=True)
class Example:
    command: str
    # Why intake would call it invalid. Not every JMESPath expression can be worked backwards.
    problem: str
    # Empty if the event belongs to none.
    aggregate_id: str
    # Set where made-up data would make a dead letter. The command then sends a file, of which this is the outline.
    outline: str


def curl(policy: Policy, url: str, streams_folder: Path) -> Example:
    assert policy.verify is not None
    document = example_events.request(policy)
    form, headers = _form(policy, document["body"]), {name: str(value) for name, value in document["headers"].items()}
    verify, body = policy.verify, json.dumps(document["body"])
    if isinstance(verify.signature, StandardWebhooks):
        headers.setdefault("webhook-id", example_events.ID)
    sent = body if form is None else urlencode(form)
    event = read_whole(policy, sent.encode(), headers, timezone.now(), is_export=False)[0].event
    problem = event.error
    needs_file = bool(problem or policy.projector_function or policy.schemas)
    before, data = [], shlex.quote(sent)
    if needs_file:
        # The file is JSON, which a stream of forms reads too.
        before, data, form = [f"body=$(cat {FILE})"], '"$body"', None
    if (proof := example_proof.of(verify, streams_folder, url, headers.get("webhook-id", ""), form)) is None:
        problem, proof = problem or f"it lacks the signature in {verify.proof_header}", example_proof.Proof()
    if proof.lines:
        before, data = [*(before or [f"body={data}"]), *proof.lines], '"$body"'
    lines = [
        f"curl {shlex.quote(url)}{proof.query}",
        *proof.options,
        f"-H 'Content-Type: application/{'json' if form is None else 'x-www-form-urlencoded'}'",
        *(f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items()),
        f"-d {data}",
    ]
    # Without the file, nothing may be sent.
    command = (" &&\n" if needs_file else "\n").join([*before, " \\\n  ".join(lines)])
    return Example(command, problem, event.aggregate_id, body if needs_file else "")


def request(policy: Policy) -> tuple[str, str]:
    """The same event's body and header lines, for a form."""
    document = example_events.request(policy)
    if policy.source:
        document["headers"] |= policy.source.example_headers
    headers = "\n".join(f"{name}: {value}" for name, value in document["headers"].items())
    form = _form(policy, document["body"])
    return json.dumps(document["body"], indent=2) if form is None else urlencode(form), headers


def _form(policy: Policy, body: dict[str, Any]) -> dict[str, str] | None:
    if policy.format != "form":
        return None
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in body.items()}
