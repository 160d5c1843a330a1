"""Reads the items of a JSON array, an `{"items": [...]}` or JSON Lines, each with the number of its line."""

import io
import re
from collections.abc import Iterator
from typing import Any

from ingest.sources import encoding
from ingest.sources.files import lists, reader
from ingest.sources.files.reader import Unreadable
from ingest.values import exact_json
from ingest.values.errors import Invalid

_WRAPPER = re.compile(r'\{\s*"(items|note)"\s*:')


class BaselineFile:
    """Also tells the reader what its own wrapper looks like."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.note = file, ""

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        for line, text, _ in reader.documents(self._file, self):
            try:
                yield line, exact_json.loads(encoding.encode(text))
            except Invalid as error:
                raise Unreadable(line, error) from None

    def list_start(self, text: str, at: int) -> int | None:
        if not _WRAPPER.match(text, at):
            return None
        inside = None
        for key, value, start, _ in lists.members(text, at):
            if key == "note":
                self.note = str(value)
            elif key == "items" and text.startswith("[", start):
                inside = start + 1
            else:
                return None
        return inside

    def wrapper_end(self, text: str, at: int) -> int:
        for key, value, _, end in lists.members(text, at):
            if key != "note" or end is None:
                break
            self.note, at = str(value), end
        return lists.after_closing_brace(text, at)
