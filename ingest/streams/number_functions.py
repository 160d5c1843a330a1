"""JMESPath's functions of numbers, written again because the library's own refuse a Decimal.

A method named `_func_NAME`, with a signature, is the library's documented way to supply the function NAME.
"""

import math
from decimal import Decimal
from operator import itemgetter
from typing import Any

from jmespath.functions import Functions, signature

_ANY: Any = {"types": []}
_ARRAY: Any = {"types": ["array"]}
_EXPRESSION: Any = {"types": ["expref"]}


class NumberFunctions(Functions):
    @signature(_ANY)
    def _func_abs(self, value: Any) -> Any:
        return abs(_number(value))

    @signature(_ANY)
    def _func_ceil(self, value: Any) -> Any:
        return math.ceil(_number(value))

    @signature(_ANY)
    def _func_floor(self, value: Any) -> Any:
        return math.floor(_number(value))

    @signature(_ARRAY)
    def _func_sum(self, values: list[Any]) -> Any:
        return sum(map(_number, values))

    @signature(_ARRAY)
    def _func_avg(self, values: list[Any]) -> Any:
        return sum(map(_number, values)) / len(values) if values else None

    @signature(_ARRAY)
    def _func_max(self, values: list[Any]) -> Any:
        return max(_sortable(values), default=None)

    @signature(_ARRAY)
    def _func_min(self, values: list[Any]) -> Any:
        return min(_sortable(values), default=None)

    @signature(_ARRAY)
    def _func_sort(self, values: list[Any]) -> Any:
        return sorted(_sortable(values))

    @signature(_ARRAY, _EXPRESSION)
    def _func_max_by(self, items: list[Any], key: Any) -> Any:
        return max(self._keyed(items, key), key=itemgetter(0))[1] if items else None

    @signature(_ARRAY, _EXPRESSION)
    def _func_min_by(self, items: list[Any], key: Any) -> Any:
        return min(self._keyed(items, key), key=itemgetter(0))[1] if items else None

    @signature(_ARRAY, _EXPRESSION)
    def _func_sort_by(self, items: list[Any], key: Any) -> Any:
        return [item for _, item in sorted(self._keyed(items, key), key=itemgetter(0))]

    def _keyed(self, items: list[Any], key: Any) -> list[tuple[Any, Any]]:
        return list(zip(_sortable(self.call_function("map", [key, items])), items, strict=True))


def _number(value: Any) -> Any:
    if type(value) not in (int, float, Decimal):
        raise TypeError(f"a number is needed, not {value!r}")
    return value


def _sortable(values: list[Any]) -> list[Any]:
    """All texts, or all numbers."""
    return values if all(isinstance(value, str) for value in values) else list(map(_number, values))
