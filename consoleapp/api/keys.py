"""Refuses a key that a call does not take: ignored, a misspelled one could turn "this one" into "all"."""

from collections.abc import Callable, Collection, Iterable
from functools import cache, wraps
from json import loads
from typing import Any

from django.http import HttpRequest
from ninja import NinjaAPI

from ingest.values.errors import BadRequest
from ingest.values.exact_json import quote

Node = dict[str, Any]
View = Callable[..., Any]
_NO_KEYS: Node = {"properties": {}}


def refuse_unknown(api: NinjaAPI) -> None:
    """In every call of `api`. Its OpenAPI document says which keys each takes."""

    @cache
    def document() -> tuple[dict[str, Node], Node]:
        whole = api.get_openapi_schema(path_prefix="/")
        calls = {call["operationId"]: call for methods in whole["paths"].values() for call in methods.values()}
        return calls, whole["components"]["schemas"]

    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: HttpRequest, **arguments: Any) -> Any:
            calls, schemas = document()
            call = calls[f"{view.__module__}_{view.__name__}".replace(".", "_")]
            _check_query(request, call)
            _check_body(request, call, schemas)
            return view(request, **arguments)

        return checked

    api.add_decorator(decorate)


def _check_query(request: HttpRequest, call: Node) -> None:
    known = {one["name"]: one["schema"] for one in call["parameters"] if one["in"] == "query"}
    _check_keys(request.GET, known, "The query")
    for key, values in request.GET.lists():
        if len(set(values)) > 1 and known[key].get("type") != "array":
            raise BadRequest(f"The query has several values for {key}. Give one.")


def _check_body(request: HttpRequest, call: Node, schemas: Node) -> None:
    content = call.get("requestBody", {}).get("content", {"application/json": {"schema": _NO_KEYS}})
    # A file is not read here.
    if "application/json" not in content or not request.body:
        return
    try:
        body = loads(request.body)
    except (ValueError, RecursionError):
        raise BadRequest("The body is not JSON.") from None
    # Some clients send null for no body.
    if not isinstance(body, dict | None):
        raise BadRequest("The body must be a JSON object.")
    _check_value(body, content["application/json"]["schema"], schemas, "body")


def _check_value(value: Any, node: Node, schemas: Node, place: str) -> None:
    if "$ref" in node:
        node = schemas[node["$ref"].rpartition("/")[2]]
    for part in (*node.get("allOf", ()), *node.get("anyOf", ())):
        _check_value(value, part, schemas, place)
    if isinstance(value, dict) and "properties" in node:
        _check_keys(value, node["properties"], f"The {place}")
        for key, inner in value.items():
            _check_value(inner, node["properties"][key], schemas, f"{place}.{key}")
    elif isinstance(value, list) and node.get("items"):
        for index, inner in enumerate(value):
            _check_value(inner, node["items"], schemas, f"{place}[{index}]")


def _check_keys(given: Iterable[str], known: Collection[str], where: str) -> None:
    for key in given:
        if key not in known:
            takes = f"Its keys are: {', '.join(known)}." if known else "It takes none."
            raise BadRequest(f"{where} has the unknown key {quote(key)}. {takes}")
