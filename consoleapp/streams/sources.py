"""A source's health, as the pages and the API show it. The advice and the card's rows come from the source."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone
from ninja import Schema
from pydantic import create_model

from consoleapp.ui.words import Look, counted
from ingest.sources import consumers
from ingest.streams import Policy, configuration
from ingest.streams.config.sources import Health, Status, registered

_STATUSES: dict[Status, tuple[Look, str]] = {
    "starting": (Look("Starting", "busy", "clock"), ""),
    "reading": (Look("Reading", "good", "check"), ""),
    "failing": (Look("Failing", "bad", "alert"), "{stream} has trouble reading {source}"),
    "quiet": (Look("Quiet", "bad", "alert"), "The {source} consumer of {stream} has gone quiet"),
    "held": (Look("Held", "warn", "pause"), "{stream} has paused reading {source}"),
    "behind": (Look("Behind", "warn", "clock"), "{stream} is {lag} behind {source}"),
}


class Condition(NamedTuple):
    health: Health
    look: Look
    # Empty when nothing needs attention.
    title: str


def conditions(policies: Iterable[Policy], now: datetime) -> list[Condition]:
    found = []
    for health in consumers.health(policies, now):
        look, title = _STATUSES[health.status]
        lag = counted(health.lag or 0, "message")
        found.append(Condition(health, look, title.format(stream=health.stream, source=health.source.title, lag=lag)))
    return found


def api_schema() -> type[Schema]:
    """A key for each source, which is null unless the stream reads from it."""
    keys: dict[str, Any] = {key: (source.Details | None, ...) for key, source in registered().items()}
    return create_model("SourcesOut", __base__=Schema, **keys)


def api_values(stream: str) -> dict[str, Any]:
    values: dict[str, Any] = dict.fromkeys(registered())
    if (policy := configuration().streams.get(stream)) and policy.source:
        values[policy.source.key] = policy.source.health(stream, timezone.now()).details
    return values
