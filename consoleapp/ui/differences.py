"""What differs between two JSON values, path by path."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ingest.values import exact_json

MOST_CHANGES = 12
ABSENT: Any = object()
_LONGEST_VALUE = 160


class Change(NamedTuple):
    path: str
    # As JSON. Empty on the side that has nothing there.
    before: str
    after: str


class Difference(NamedTuple):
    changes: list[Change]
    has_more: bool


def between(before: Any, after: Any, most: int = MOST_CHANGES) -> Difference:
    found = list(islice(_changes("", before, after), most + 1))
    return Difference(found[:most], len(found) > most)


def _changes(path: str, before: Any, after: Any) -> Iterator[Change]:
    kinds = {type(side) for side in (before, after) if side is not ABSENT}
    if kinds in ({dict}, {list}) and any(side is not ABSENT and side for side in (before, after)):
        old, new = _parts(path, before), _parts(path, after)
        for inner in new | old:
            yield from _changes(inner, old.get(inner, ABSENT), new.get(inner, ABSENT))
    # As intake compares them: 1.0 is 1, and true is not.
    elif before is ABSENT or after is ABSENT or exact_json.canonical(before) != exact_json.canonical(after):
        yield Change(exact_json.shorten(path, _LONGEST_VALUE) or "(all)", *_shown(before, after))


def _parts(path: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {_step(path, key): item for key, item in value.items()}
    return {f"{path}[{index}]": item for index, item in enumerate(value)} if isinstance(value, list) else {}


def _step(path: str, key: str) -> str:
    name = key if key.isidentifier() else exact_json.dumps(key).decode()
    return f"{path}.{name}" if path else name


def _shown(*sides: Any) -> list[str]:
    """Long values are cut to where they begin to differ, or both would look the same."""
    texts = ["" if side is ABSENT else exact_json.dumps(side).decode() for side in sides]
    same = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    if same > _LONGEST_VALUE - 20:
        texts = ["…" + text[same - 20 :] for text in texts]
    return [exact_json.shorten(text, _LONGEST_VALUE) for text in texts]
