"""The record of operators' actions."""

from django.utils import timezone

from ingest.db import sql
from ingest.models import AuditEntry, Delivery, Event
from ingest.values.errors import BadRequest
from ingest.values.exact_json import storable_text

LONGEST_NOTE = 2000


def check_note(note: str, needed_to: str = "") -> str:
    note = storable_text(note.strip())
    if needed_to and not note:
        raise BadRequest(f"Write a note that says why you {needed_to}.")
    if len(note) > LONGEST_NOTE:
        raise BadRequest(f"A note may be at most {LONGEST_NOTE:,} characters long.")
    return note


def record(actor: str, action: str, note: str, **subject: object) -> None:
    sql.make_durable()
    AuditEntry.objects.create(at=timezone.now(), actor=actor, action=action, note=note, **subject)


def record_on(letter: Event | Delivery, actor: str, action: str, note: str) -> None:
    destination = letter.destination if isinstance(letter, Delivery) else ""
    subject = {"stream": letter.stream, "aggregate_id": letter.aggregate_id, "destination": destination}
    record(actor, action, note, **subject, letter_id=letter.pk, detail=letter.reason)
