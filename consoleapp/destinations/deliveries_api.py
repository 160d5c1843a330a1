from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from ninja import Router

from consoleapp.access.masks import Mask
from consoleapp.api.shapes import download
from consoleapp.letters import api
from ingest.destinations import messages
from ingest.models import Delivery
from ingest.streams import configuration

router = Router(tags=["Destinations"])


@router.get("/{int:id}", response=api.LetterDetailOut)
def get_delivery(request: HttpRequest, id: int) -> dict[str, Any]:
    return api.get_letter(request, _delivery(id).pk)


@router.get("/{int:id}/message")
def get_message(request: HttpRequest, id: int) -> HttpResponse:
    """The body as it would be sent now. Once an event is delivered its `state` is null, and a `note` says why."""
    mask = Mask.of(request, _delivery(id).stream)
    [message] = messages.load(configuration().streams, [id])
    return download(mask.message(message.body))


def _delivery(pk: int) -> Delivery:
    if (delivery := Delivery.objects.filter(pk=pk).first()) is None:
        raise Http404("There is no such delivery.")
    return delivery
