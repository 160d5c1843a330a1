"""Cuts text into events, for requests and files alike, so that a broken one cannot spoil its neighbours.

It holds only a window of the text. What makes no sense comes out as a piece too, to be kept as invalid.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from ingest.sources import broken
from ingest.sources.broken import skim
from ingest.values.bodies import MAX_BYTES as MAX_BYTES

LOOKAHEAD = 1 << 20
_LOOKBACK = 200
_FIRST_REACH = 2048

# Joined files leave byte order marks between documents, `jq --seq` record separators, and DOS `copy` a Ctrl-Z.
_BETWEEN = re.compile("[ \t\r\n,\ufeff\x1e\x1a]*")
_AFTER_A_VALUE = re.compile("[ \t]*+(?:[],{[\r\n\ufeff\x1e\x1a]|\\Z)")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*+[]{]")
_LINE = re.compile(r"[^ \t\r\n][^\r\n]*")


class TooLong(Exception):
    pass


class Wrappers(Protocol):
    """Knows the objects that only wrap a list of events. It sees at least `LOOKAHEAD` of the text."""

    def list_start(self, text: str, at: int) -> int | None:
        """If a wrapper starts at `at`, the place after its list's opening bracket."""

    def wrapper_end(self, text: str, at: int) -> int:
        """Its list's closing bracket is just before `at`."""


def lines(text: str) -> Iterator[str]:
    """For a text whose sender says that it is JSON Lines."""
    return (line[0] for line in _LINE.finditer(text))


class Splitter:
    def __init__(self, text: str, more: Iterable[str] | None = None) -> None:
        self._text, self._more = text, None if more is None else iter(more)
        self._at = self._counted_to = self._last_length = 0
        self._line = 1
        # For each array that is open, whether it is a wrapper's.
        self._open: list[bool] = []
        # Where values start that the last failed parse ran into, so that none is parsed again.
        self._unclosed: set[int] = set()

    @property
    def line(self) -> int:
        """Where the piece that was just given out starts; after the last, where the text ends."""
        self._line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._line

    @property
    def is_inside_an_array(self) -> bool:
        return bool(self._open)

    def pieces(self, wrappers: Wrappers | None = None) -> Iterator[str]:
        """Documents in a row, however they are laid out. A leading array is opened; with `wrappers`, any list is."""
        if self._next_mark() == "[":
            self._enter(self._at + 1, wrapped=False)
        while mark := self._next_mark():
            if mark == "]" and self._open:
                self._at += 1
                if self._open.pop() and wrappers:
                    self._at = wrappers.wrapper_end(self._text, self._at)
            elif wrappers and _ARRAY_OF_OBJECTS.match(self._text, self._at):
                self._enter(self._at + 1, wrapped=False)
            elif wrappers and (inside := wrappers.list_start(self._text, self._at)):
                self._enter(inside, wrapped=True)
            else:
                piece = self._piece(wrappers)
                yield piece
                self._at += len(piece)

    def _enter(self, inside: int, wrapped: bool) -> None:
        self._at = inside
        self._open.append(wrapped)

    def _next_mark(self) -> str:
        while True:
            self._at = _BETWEEN.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._more is None or len(self._text) - self._at >= LOOKAHEAD:
                return self._text[self._at : self._at + 1]
            self._read_on(LOOKAHEAD)

    def _read_on(self, amount: int) -> None:
        self._line = self.line
        dropped = max(0, self._at - _LOOKBACK)
        parts = [self._text[dropped:]]
        while amount > 0 and self._more:
            if (chunk := next(self._more, None)) is None:
                self._more = None
            else:
                parts.append(chunk)
                amount -= len(chunk)
        self._text, self._unclosed = "".join(parts), set()
        self._at = self._counted_to = self._at - dropped

    def _piece(self, wrappers: Wrappers | None) -> str:
        while True:
            end = self._value_end(self._at, 2 * self._last_length + _FIRST_REACH) or self._broken_end(wrappers)
            if (length := end - self._at) > MAX_BYTES:
                raise TooLong
            if end < len(self._text) or self._more is None:
                self._last_length = length
                return self._text[self._at : end].rstrip(" \t\r\n")
            self._read_on(min(length, MAX_BYTES + 1 - length))

    def _value_end(self, start: int, reach: int = _FIRST_REACH) -> int | None:
        """None if it is broken. The window's end if it may go on beyond."""
        text = self._text
        # The parser gets a slice, since each of its errors counts all the lines before it.
        while text[start] in "{[" and start not in self._unclosed:
            try:
                end = start + skim(part := text[start : start + reach])[1]
                return end if _AFTER_A_VALUE.match(text, end) else None
            except RecursionError:
                self._unclosed = set(broken.unclosed(text, start, None))
                break
            except json.JSONDecodeError as error:
                if error.pos >= len(part) - len(r"\ud83d\ude00") or error.msg.startswith("Unterminated"):
                    if start + reach < len(text):
                        reach *= 8
                        continue
                    if self._more:
                        return len(text)
                self._unclosed = set(broken.unclosed(text, start, start + error.pos))
                break
        return None

    def _broken_end(self, wrappers: Wrappers | None) -> int:
        before = self._text[max(0, self._at - _LOOKBACK) : self._at].rpartition("\n")[2]
        indent = len(before) - len(before.lstrip(" \t"))
        if not self._open:
            return broken.document_end(self._text, self._at, indent, is_all=self._more is None)
        end = broken.element_end(self._text, self._at, indent)
        return self._end_before_whole_elements(end, wrappers if self._open[-1] else None) or end

    def _end_before_whole_elements(self, end: int, wrappers: Wrappers | None) -> int | None:
        """With a brace or quote missing, what follows counts as elements only if it runs whole to the array's end."""
        text, at = self._text, self._at
        for comma in broken.commas_before_objects(text, self._at, end):
            if comma.end() <= at:
                continue
            at = broken.run_end(text, comma.end(), self._value_end)
            if self._more and len(text) - at < LOOKAHEAD and len(text) - self._at <= MAX_BYTES:
                return len(text)
            if text.startswith("]", at):
                after = wrappers.wrapper_end(text, at + 1) if wrappers else at + 1
                # Anything else shows that this was a nested array, which had lost its opening bracket.
                if broken.next_mark(text, after)[0] in ("", "{", "[", "\ufeff", "\x1e", "\x1a"):
                    return comma.start()
        return None
