"""Shows stored bytes, which may be huge, not JSON or not even text."""

from dataclasses import dataclass

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast, Left
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.data import JsonLexer

from consoleapp.access.masks import Mask
from ingest.models import Projection
from ingest.values import exact_json
from ingest.values.errors import Invalid

SHOWN_BYTES = 32 * 1024
# Indenting deep JSON can make it hundreds of times as long.
_LONGEST_INDENTED = 4 * SHOWN_BYTES


@dataclass(frozen=True)
class Excerpt:
    html: SafeString
    is_cut: bool


def excerpt(start: bytes) -> Excerpt:
    """Give it at least `SHOWN_BYTES + 1` bytes, so that it can tell whether there are more."""
    is_cut, raw = len(start) > SHOWN_BYTES, start[:SHOWN_BYTES]
    if not is_cut and (indented := _indented(raw)):
        return Excerpt(mark_safe(highlight(indented, JsonLexer(), HtmlFormatter(nowrap=True))), is_cut)
    return Excerpt(escape(exact_json.storable_text(raw.decode(errors="backslashreplace"))), is_cut)


def state_excerpt(projection: QuerySet[Projection], mask: Mask) -> Excerpt | None:
    """Only the start of the state leaves the database, unless it must be masked."""
    rows = projection.filter(void=False).annotate(start=Left(Cast("state", TextField()), SHOWN_BYTES + 1))
    for [state] in rows.values_list("state" if mask.active else "start"):
        return excerpt(exact_json.dumps(mask.state(state)) if mask.active else state.encode())
    return None


def editable(raw: bytes) -> str:
    return _indented(raw) or exact_json.storable_text(raw.decode(errors="replace"))


def _indented(raw: bytes) -> str | None:
    """Only white space changes, so every number keeps its digits."""
    try:
        exact_json.loads(raw)
        indented = msgspec.json.format(raw)
    except (Invalid, msgspec.DecodeError):
        return None
    return indented.decode() if len(indented) <= _LONGEST_INDENTED else None
