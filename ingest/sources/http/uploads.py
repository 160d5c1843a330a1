"""Receives a request's body on the event loop, so that a slow or stalled sender holds no thread."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO

# As `Exchange.receive`.
Receive = Callable[[float], Awaitable[tuple[bytes, bool]]]

# A body may fall this far behind so many bytes a second.
PATIENCE_SECONDS, _BYTES_A_SECOND = 30, 32 << 10
_MOST_IN_MEMORY = 128 << 10
# What one process holds at once. Files have room of their own, so that large bodies cannot crowd out small ones.
MOST_REQUESTS, MOST_IN_FILES = 2000, 512 << 20


class Incomplete(Exception):
    def __init__(self) -> None:
        super().__init__("The connection ended or stalled before the whole body had come.")


class Crowded(Exception):
    pass


class Upload:
    """Open from a request's first byte to its answer. Only the event loop opens, fills and leaves one."""

    _requests = _bytes_in_files = 0

    def __init__(self) -> None:
        self.file: IO[bytes] = BytesIO()
        self.size = 0

    def __enter__(self) -> "Upload":
        if Upload._requests >= MOST_REQUESTS:
            raise Crowded("Too many requests are under way.")
        Upload._requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        Upload._requests -= 1
        if self.size > _MOST_IN_MEMORY:
            Upload._bytes_in_files -= self.size
            with suppress(OSError):  # what could not be written
                self.file.close()

    async def fill(self, receive: Receive, most: int) -> None:
        """It stops as soon as its `size` is past `most`."""
        now = asyncio.get_running_loop().time
        deadline = now() + PATIENCE_SECONDS
        while True:
            part, has_more = await receive(deadline)
            self._add(part)
            if not has_more or self.size > most:
                break
            deadline = min(deadline + len(part) / _BYTES_A_SECOND, now() + PATIENCE_SECONDS)
        self.file.seek(0)

    def _add(self, part: bytes) -> None:
        if (size := self.size + len(part)) <= _MOST_IN_MEMORY:
            self.size = size
            self.file.write(part)
            return
        more = size - (self.size if self.size > _MOST_IN_MEMORY else 0)
        if Upload._bytes_in_files + more > MOST_IN_FILES:
            raise Crowded("Too many large requests are under way.")
        Upload._bytes_in_files += more
        self.size = size
        try:
            if isinstance(self.file, BytesIO):
                part, self.file = self.file.getvalue() + part, TemporaryFile()  # noqa: SIM115
            self.file.write(part)
            self.file.flush()
        except OSError as error:
            raise Crowded(f"The body cannot be kept in TMPDIR: {error.strerror}.") from None
