"""The highest `History.counter` that was committed, kept where a snapshot of the database does not reach.

A file outlasts Redis, and Redis is shared between hosts. Losing either can hide a rollback, but never feigns one.
"""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from django.conf import settings
from redis import RedisError

from ingest.store import wake

_KEEP_FOR = timedelta(days=90)
# All that a host project without Redis has.
_in_memory: dict[UUID, int] = {}


def write(token: UUID, counter: int) -> None:
    _in_memory[token] = counter
    if file := _file(token):
        with suppress(OSError):
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            # Of one length, so that two writers at once cannot leave a mix of their numbers.
            file.write_text(f"{counter:020}")
    if (queue := wake.reachable_queue()) is not None:
        with suppress(RedisError):
            queue.connection.set(_key(token), counter, ex=_KEEP_FOR)


def read(token: UUID) -> int:
    marks = [_in_memory.get(token, 0)]
    if file := _file(token):
        with suppress(OSError, ValueError):
            marks.append(int(file.read_text()))
    if (queue := wake.reachable_queue()) is not None:
        with suppress(RedisError):
            marks.append(int(queue.connection.get(_key(token)) or 0))
    return max(marks)


def _file(token: UUID) -> Path | None:
    folder = getattr(settings, "INORDER_RUN_FOLDER", None)
    return Path(folder, f"high-water-{token}") if folder else None


def _key(token: UUID) -> str:
    return f"inorder:high-water:{token}"
