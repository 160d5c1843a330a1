"""What every action shares. The engine checks and audits it; here its answer becomes a message."""

from collections.abc import Callable
from typing import TypeVar

from django.contrib import messages
from django.http import HttpRequest

from ingest.models import AuditEntry
from ingest.values.errors import BadRequest, Conflict

Subject = TypeVar("Subject")
Answer = TypeVar("Answer")


def act(
    request: HttpRequest,
    action: Callable[[Subject, str, str], Answer],
    subject: Subject,
    done: str | Callable[[Answer], str],
) -> bool:
    """False if the operator has to correct what they entered. With `done` empty, the next page speaks for itself."""
    try:
        answer = action(subject, request.user.get_username(), request.POST.get("note", ""))
    except BadRequest as error:
        messages.error(request, str(error))
        return False
    except Conflict as error:
        messages.warning(request, f"Nothing was changed. {error}")
    else:
        messages.success(request, done if isinstance(done, str) else done(answer))
    return True


def rate_of(request: HttpRequest) -> float | None:
    try:
        return float(text) if (text := request.POST.get("rate", "").strip()) else None
    except ValueError:
        raise BadRequest("The rate must be a number, or empty.") from None


def latest_actions(most: int = 5, **where: object) -> list[AuditEntry]:
    return list(AuditEntry.objects.filter(**where).order_by("-id")[:most])
