"""Turns what is wrong with a streams file into lines that name the stream, the key and the fix."""

import json
from collections.abc import Iterable
from difflib import get_close_matches
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ingest.values.exact_json import shorten

_HOW_TO_ADD = {
    "ordering": 'add ordering = "latest", "sequence" or "none"',
    "verify": 'add verify = { scheme = "bearer", secret_env = "NAME_OF_VARIABLE" }',
}
_WRONG_TYPE = {
    "model_type": "write a table, as in { key = value }",
    "string_type": "write text in quotes",
    "dict_type": "write a table, as in { key = value }",
    "float_type": "write a number without quotes",
    "int_type": "write a whole number without quotes",
    "tuple_type": "write text in quotes, or a list of texts",
}


class ConfigError(Exception):
    """The configuration cannot be used. The message is written for the person who can fix it."""


class Misfit(ValueError):
    """A key that is valid by itself, but conflicts with another."""

    def __init__(self, key: str, fix: str) -> None:
        super().__init__(fix)
        self.key = key


def unknown_key(key: str, known: Iterable[str]) -> str:
    known = list(known)
    close = get_close_matches(key, known, n=1, cutoff=0.7)
    return f"unknown key; did you mean {close[0]}?" if close else f"unknown key; the keys here are {', '.join(known)}"


def explain(error: ValidationError, table: type[BaseModel]) -> list[str]:
    return [_explain(problem, table) for problem in error.errors()]


def _explain(problem: ErrorDetails, table: Any) -> str:
    path = [step for step in problem["loc"] if isinstance(step, str)]
    key, kind = ".".join(path), problem["type"]
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, Misfit):
        return f"{'.'.join([*path, cause.key])}: {cause}"
    if kind == "missing":
        return f"{key}: missing; {_HOW_TO_ADD.get(key, 'add it')}"
    if kind == "extra_forbidden":
        for step in path[:-1]:
            table = get_args(table)[1] if get_origin(table) is dict else table.model_fields[step].annotation
            table = get_args(table)[0] if isinstance(table, UnionType) else table
        known = [name for name, field in table.model_fields.items() if not field.exclude]
        return f"{key}: {unknown_key(path[-1], known)}"
    fix = cause or _WRONG_TYPE.get(kind) or problem["msg"].replace("Input should", "it must").replace("'", '"')
    if isinstance(problem["input"], dict | BaseModel):
        return f"{key}: {fix}" if key else str(fix)
    return f"{key} = {shorten(json.dumps(problem['input'], default=str, ensure_ascii=False))}: {fix}"
