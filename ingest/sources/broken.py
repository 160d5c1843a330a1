"""Where a broken event ends. In doubt it takes what follows too: an object nested in it must be no event."""

import json
import re
from collections.abc import Callable, Iterator

_STRUCTURE = re.compile(r'"(?:[^"\\\r\n]++|\\.)*+"?|[\[{]+|[\]}]+|,|[\r\n][ \t]*+(?=[\[{])')
_NEXT_LINE = re.compile(r"[\r\n]([ \t]*+)([^\r\n])")
_REST_OF_LINE = re.compile(r"[^\r\n]*+")
_NEXT_MARK = re.compile(r"\s*+(.?)")
_QUOTES_AND_ARRAYS = re.compile(r'\\.|["\[\]\n]')
_NEXT_OBJECT = re.compile(r',\s*+(?=\{\s*+")')
_STRINGS_AND_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
# A value with this many levels open inside it is invalid anyway.
_TOO_DEEP = 300
# Finds where a value ends, so numbers are left unread.
skim = json.JSONDecoder(parse_float=len, parse_int=len).raw_decode


class _Arrays:
    """Whether a place may be inside an array of the broken event's own. Places are asked about in order."""

    def __init__(self, text: str, start: int) -> None:
        self._text, self._at, self._is_quoted = text, start, False
        # A lost quote swaps what is inside strings and outside, so both are counted.
        self._depths = [0, 0]

    def may_hold(self, place: int) -> bool:
        for token in _QUOTES_AND_ARRAYS.finditer(self._text, self._at, place):
            if (mark := token[0]) in '"\n':
                self._is_quoted = mark == '"' and not self._is_quoted
            elif mark in "[]":
                self._depths[self._is_quoted] = max(0, self._depths[self._is_quoted] + (1 if mark == "[" else -1))
        self._at = place
        return any(self._depths)


def next_mark(text: str, at: int) -> tuple[str, int]:
    """The next character that is no space, and its place."""
    found = _NEXT_MARK.match(text, at)
    assert found is not None
    return found[1], found.start(1)


def document_end(text: str, start: int, indent: int, is_all: bool) -> int:
    """Its own line, and those that look like the rest of a pretty-printed object. `is_all`: no more text will come."""
    arrays, is_laid_out, last = _Arrays(text, start), False, start
    for line in _NEXT_LINE.finditer(text, start):
        at, is_deeper = line.start(2), len(line[1]) > indent
        if text[start] != "{" or not (is_deeper or line[2] in '"]}{'):
            return line.start()
        if line[2] == "{":
            if (follower := _after_whole_line(text, at, is_all)) is None:
                return len(text)
            may_be_nested = text[last : line.start()].rstrip().endswith(":") or arrays.may_hold(at)
            if is_deeper:
                if not may_be_nested and follower in ("{", ""):
                    return line.start()
            elif may_be_nested and (is_laid_out or follower in (",", "]", "}")):
                is_laid_out = True
            else:
                return line.start()
        if not line[2].isspace():
            last = at
    return len(text)


def _after_whole_line(text: str, at: int, is_all: bool) -> str | None:
    """The mark after the object at `at`; "?" unless that ends on its line; None if more text is needed to tell."""
    line = _REST_OF_LINE.match(text, at)[0]  # type: ignore[index]
    if not is_all and not next_mark(text, at + len(line))[0]:
        return None
    try:
        return next_mark(text, at + skim(line)[1])[0]
    except (ValueError, RecursionError):
        return "?"


def element_end(text: str, start: int, indent: int) -> int:
    """Found by counting brackets or, where one is missing, by the next element's indentation."""
    depth = 0
    for token in _STRUCTURE.finditer(text, start):
        mark, length = text[token.start()], token.end() - token.start()
        if mark in "[{":
            depth += length
        elif mark in "]}":
            if (closing := token[0].find("]", depth)) >= 0:
                return token.start() + closing
            depth = max(0, depth - length)
        elif (mark == "," and not depth) or (mark in "\r\n" and length - 1 <= indent):
            return token.start()
    return len(text)


def commas_before_objects(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    """Within a broken element, those that are in no array of its own. A whole object has a key there."""
    arrays = _Arrays(text, start)
    for comma in _NEXT_OBJECT.finditer(text, start, end):
        if not arrays.may_hold(comma.start()):
            yield comma


def run_end(text: str, at: int, value_end: Callable[[int], int | None]) -> int:
    """The place after the whole objects that follow each other from `at`."""
    while text.startswith("{", at) and (end := value_end(at)):
        mark, at = next_mark(text, end)
        if mark == ",":
            at = next_mark(text, at + 1)[1]
    return at


def unclosed(text: str, start: int, failed_at: int | None) -> list[int]:
    """The starts of the values that fail as the one at `start` did: at `failed_at`, or with None by their depth."""
    opened: list[int] = []
    for token in _STRINGS_AND_BRACKETS.finditer(text, start, len(text) if failed_at is None else failed_at):
        if token[0] in "[{":
            opened.append(token.start())
        elif token[0] in "]}":
            opened.pop()
        if not opened or (failed_at is None and len(opened) >= 3 * _TOO_DEEP):
            break
    return opened[:-_TOO_DEEP] if failed_at is None else opened
