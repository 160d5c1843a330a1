"""The live projection."""

from ingest.models import Projection


def live(stream: str, aggregate_id: str) -> Projection | None:
    return Projection.objects.live(stream).filter(aggregate_id=aggregate_id, void=False).first()
