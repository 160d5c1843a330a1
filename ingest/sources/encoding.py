"""From bytes as they were sent or saved to text, a chunk at a time, and back."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from ingest.values.bodies import GZIP

_CHUNK = 1 << 18


class Damaged(Exception):
    """Raised once everything before the damage has been given out."""


def unpack(file: io.BufferedReader) -> Iterator[bytes]:
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
    try:
        # `read` would drop what it had unpacked when it meets the damage.
        while chunk := source.read1(_CHUNK):
            yield chunk
    except EOFError:
        raise Damaged("the gzip data is cut off") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Damaged(f"the gzip data is damaged ({error})") from None


def in_memory(raw: bytes) -> io.BufferedReader:
    return io.BufferedReader(io.BytesIO(raw))


def decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """What is no character passes through, and makes only its own event invalid."""
    chunks = iter(chunks)
    first = next(chunks, b"")
    encoding = json.detect_encoding(first)
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if "8" in encoding else "surrogatepass")
    try:
        yield from map(decoder.decode, chain([first], chunks))
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise Damaged(f"the {encoding.upper()} text is damaged ({error.reason})") from None


def encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")
