"""What keeps workers from a stream's events, so that no page promises what a pause blocks."""

from collections.abc import Collection

from ingest.models import Event, Gap, Operation, Stream
from ingest.operations.words import Action
from ingest.streams import configuration

_ITEMS_LOOKED_AT = 500


def among(streams: Collection[str]) -> dict[str, str]:
    """A sentence for each of these streams that is not being applied."""
    rows = Stream.objects.filter(name__in=streams).order_by("name").values_list("name", "paused_at", "unsettled")
    found = {}
    for name, paused_at, unsettled in rows:
        needs = ["it is back in the streams file"] * (name not in configuration().streams)
        needs += ["it is resumed"] * bool(paused_at) + ["its policy change is settled"] * unsettled
        if needs:
            found[name] = f"Nothing in {name} is applied until {' and '.join(needs)}."
    return found


def outlook(stream: str, otherwise: str) -> str:
    """For the message after an action that leaves work for a worker."""
    return among([stream]).get(stream, otherwise)


def of_operation(operation: Operation) -> dict[str, str]:
    """For the streams of its next items. A discard or restore needs no worker."""
    if operation.action in (Action.DISCARD, Action.RESTORE, Action.EXTEND):
        return {}
    items = operation.items.filter(outcome="").order_by("position").values_list("item_id", flat=True)
    subjects = (Gap if Action(operation.action).is_on_gaps else Event).objects
    return among(set(subjects.filter(pk__in=list(items[:_ITEMS_LOOKED_AT])).values_list("stream", flat=True)))
