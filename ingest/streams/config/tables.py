"""The kinds of value that several parts of the streams file share."""

import inspect
import random
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from fnmatch import fnmatchcase
from hashlib import blake2b
from pkgutil import resolve_name
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from ingest.values import durations, exact_json


class Table(BaseModel):
    """A table of the streams file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @classmethod
    def for_keys(cls, keys: Mapping[str, Any]) -> type[Self]:
        """The subclass that reads a table with these keys."""
        return cls


def _one_or_many(value: object) -> object:
    return (value,) if isinstance(value, str) else tuple(value) if isinstance(value, list) else value


Duration = Annotated[timedelta, BeforeValidator(durations.parse), PlainSerializer(durations.show)]
DurationOrOff = Annotated[
    timedelta | None,
    BeforeValidator(lambda text: None if text == "off" else durations.parse(text)),
    PlainSerializer(lambda duration: durations.show(duration) if duration else "off"),
]
Texts = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]


def digest_of(settings: object) -> int:
    """Never 0, and small enough for a bigint."""
    return int.from_bytes(blake2b(exact_json.canonical(settings), digest_size=7).digest()) or 1


class Retry(Table):
    attempts: int = Field(5, ge=1, le=10_000)
    base: Duration = timedelta(seconds=1)
    cap: Duration = timedelta(minutes=5)

    def longest_delay(self, failures: int) -> timedelta:
        doublings = min(failures - 1, 64)
        return timedelta(seconds=min(self.base.total_seconds() * 2**doublings, self.cap.total_seconds()))

    def delay(self, failures: int) -> timedelta:
        """Jitter keeps events that failed together from coming back together."""
        return self.longest_delay(failures) * random.uniform(0.5, 1)


def import_function(name: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = resolve_name(name)
    except Exception as error:
        raise ValueError(
            f"it cannot be imported ({type(error).__name__}: {error}); "
            "the module must lie beside the streams file or be installed"
        ) from error
    if not callable(function):
        raise ValueError("it is not a function")
    return function


def check_function(name: str, example: str) -> str:
    """`name` must be importable, and callable as `example` shows."""
    if ":" not in name:
        raise ValueError('write it as "module:function"')
    function = import_function(name)
    if any(
        test(function)
        for test in (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    ):
        raise ValueError(f"it must be a plain function, without async or yield: {example}")
    try:
        inspect.signature(function).bind(*example.split(","))
    except TypeError:
        raise ValueError(f"it must have the form {example}") from None
    return name


def is_url(text: str, schemes: tuple[str, ...] = ("http", "https")) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", text)
    except ValueError:  # its words could quote a part of a secret
        return False


def matches(text: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)
