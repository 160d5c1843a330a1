"""The engine: a reusable Django app that stores events, orders them and keeps their projections."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ingest.values.errors import Invalid

if TYPE_CHECKING:
    from ingest.inbox.accept import Receipt

__all__ = ["Invalid", "accept"]

Event = Mapping[str, Any] | bytes


def accept(stream: str, events: Event | Iterable[Event], headers: Mapping[str, str] | None = None) -> "Receipt":
    """Store one event or several, in the caller's transaction if there is one. No signature is checked."""
    # Imported late, since Django imports this package before models can be loaded.
    from ingest.alerts import watchdog
    from ingest.sources import direct

    receipt = direct.store(stream, events, headers or {})
    watchdog.start_in_host()
    return receipt
