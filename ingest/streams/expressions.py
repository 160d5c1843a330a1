"""JMESPath over `{body, headers}`, and what a broker adds to them."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from ingest.streams import broker
from ingest.streams.number_functions import NumberFunctions
from ingest.values.errors import Invalid
from ingest.values.exact_json import shorten, storable_text

Path = tuple[str, ...]
ROOTS = ("body", "headers")
UNEVALUATED = "cannot be evaluated"
# In these, each part works on the result of the one before, so only the first reads the document.
_CHAINS = {"subexpression", "index_expression", "pipe", "projection", "value_projection", "filter_projection"}


_OPTIONS = jmespath.Options(custom_functions=NumberFunctions())


class Expression:
    def __init__(self, text: str) -> None:
        try:
            self._compiled = jmespath.compile(text)
        except JMESPathError as error:
            raise ValueError(
                f"it is not JMESPath ({str(error).splitlines()[0].rstrip(': ')}); "
                "quote names that hold a dash, as in 'headers.\"x-event-id\"'"
            ) from None
        self.text = text
        tree: Any = self._compiled.parsed
        self._path = _plain_path(tree)
        # Empty unless it is just one key of the body.
        self.body_key = self._path[1] if self._path and self._path[:-1] == ("body",) else ""
        # Every plain place that the value may come from.
        self.paths = tuple(_alternatives(tree))
        # Everything that the value can depend on.
        self.reads = tuple(map(broker.stored_at, _reads(tree)))
        self.is_plain = _is_choice_of_paths(tree)
        for path in self.paths:
            if path[0] not in ROOTS and path[0] not in broker.ROOTS:
                raise ValueError(f'it must start with body or headers; did you mean "body.{".".join(path)}"?')
            if path[0] == "headers" and any(name != name.lower() for name in path):
                raise ValueError("write header names in lower case")

    def find(self, document: dict[str, Any]) -> Any:
        if self._path is None:
            try:
                return self._compiled.search(document, _OPTIONS)
            except (JMESPathError, TypeError, ValueError, ArithmeticError) as error:
                raise Invalid(f"{self.text} {UNEVALUATED}: {storable_text(shorten(str(error), 200))}") from None
        # Most expressions are a plain path, and this is ten times as fast as the interpreter.
        value: Any = document
        for name in self._path:
            if type(value) is not dict:
                return None
            value = value.get(name)
        return value


def _plain_path(node: dict[str, Any]) -> Path | None:
    steps = node["children"] if node["type"] == "subexpression" else [node]
    return tuple(step["value"] for step in steps) if all(step["type"] == "field" for step in steps) else None


def _alternatives(node: dict[str, Any]) -> Iterator[Path]:
    if node["type"] == "or_expression":
        for child in node["children"]:
            yield from _alternatives(child)
    elif path := _plain_path(node):
        yield path


def _is_choice_of_paths(node: dict[str, Any]) -> bool:
    if node["type"] == "or_expression":
        return all(map(_is_choice_of_paths, node["children"]))
    return _plain_path(node) is not None


def _reads(node: dict[str, Any]) -> Iterator[Path]:
    kind, children = node["type"], node["children"]
    if kind in ("current", "identity"):
        yield ()
    elif kind == "field":
        yield (node["value"],)
    elif kind == "subexpression" and children[0]["type"] == "field":
        yield tuple(step["value"] for step in takewhile(lambda step: step["type"] == "field", children))
    elif kind != "expref":
        for child in children[:1] if kind in _CHAINS else children:
            yield from _reads(child)
