"""Looks for rows that no index finds: newest first, a chunk at a time, and only for so long."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from django.db.models import Model

Row = TypeVar("Row", bound=Model)
# Given a pk to look below: the pks of the next chunk, newest first, and those of its rows that match.
ReadChunk = Callable[[int], tuple[Sequence[int], Sequence[Row]]]


@dataclass(frozen=True)
class Scan(Generic[Row]):
    rows: list[Row]
    # The `before` to go on from. None when everything has been looked at.
    next: int | None
    # How many rows were looked at, and the pk of the oldest.
    covered: int
    oldest: int | None
    # It stopped with room on the page, so older rows may match too.
    out_of_time: bool = False


def scan(read_chunk: ReadChunk[Row], before: int | None, limit: int, seconds: float) -> Scan[Row]:
    """However short the time, each call gets further than the last."""
    deadline, covered, oldest = time.monotonic() + seconds, 0, None
    rows: list[Row] = []
    while True:
        pks, found = read_chunk(oldest or before or 2**63 - 1)
        if not pks:
            return Scan(rows, None, covered, oldest)
        if covered and time.monotonic() >= deadline:
            return Scan(rows, oldest, covered, oldest, out_of_time=len(rows) < limit)
        rows += found
        if len(rows) > limit:
            last = rows[limit - 1].pk
            return Scan(rows[:limit], last, covered + sum(pk >= last for pk in pks), last)
        covered, oldest = covered + len(pks), pks[-1]
