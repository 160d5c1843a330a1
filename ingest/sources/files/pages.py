"""Notices a file that holds only some pages of a Stripe or Paddle list."""

from typing import Any, NamedTuple

from ingest.sources.files import lists
from ingest.sources.files.exports import parse_object


class _Page(NamedTuple):
    has_more: bool
    last_event: dict[str, Any]


class Pages:
    """The splitter's `Wrappers` for one file. Its reader keeps `last_piece` up to date."""

    def __init__(self) -> None:
        self.last_piece = ""
        self._leading: dict[str, Any] = {}
        # The latest page that ended its list, and whether one after it in the file has no sequel.
        self._final: _Page | None = None
        self.are_missing = False

    def list_start(self, text: str, at: int) -> int | None:
        if (inside := lists.list_start(text, at)) is not None:
            self._leading, self.last_piece = lists.paging(text[at:inside], 0), ""
        return inside

    def wrapper_end(self, text: str, at: int) -> int:
        if (has_more := _has_more(self._leading | lists.paging(text, at))) is not None:
            page = _Page(has_more, parse_object(self.last_piece))
            if not has_more:
                self._final, self.are_missing = page, False
            elif not (self._final and _follows(self._final, page)):
                self.are_missing = True
        return lists.wrapper_end(text, at)


def _has_more(paging: dict[str, Any]) -> bool | None:
    """None for a list that is no page."""
    if isinstance(meta := paging.get("meta"), dict) and isinstance(meta.get("pagination"), dict):
        paging = meta["pagination"] | paging
    return next((bool(paging[key]) for key in ("has_more", "next_page_url", "next_page") if key in paging), None)


def _follows(final: _Page, page: _Page) -> bool:
    """Pages may be joined in any order. Stripe lists the newest first, and Paddle by rising id."""
    for key, earlier, later in (("created", final, page), ("event_id", page, final)):
        low, high = earlier.last_event.get(key), later.last_event.get(key)
        if isinstance(low, int | str) and type(low) is type(high):
            return bool(low < high)  # type: ignore[operator]
    return False
