"""No call ignores a key. The calls come from the OpenAPI document, so a new one is tried too."""

import re
from collections import Counter

import pytest
from django.urls import path
from ninja import NinjaAPI, Schema

from consoleapp.api import keys
from consoleapp.api.root import api as calls
from ingest.models import AuditEntry
from ingest.values.errors import BadRequest
from tests.support.engine import LATEST

DOCUMENT = calls.get_openapi_schema(path_prefix="/")
CALLS = [(method, route, call) for route, methods in DOCUMENT["paths"].items() for method, call in methods.items()]
SAMPLES = {"role": "viewer", "action": "redrive", "filter": {}, "items": [], "by": "5m", "q": "data.a=b"}


def required_keys(call):
    schema = call.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    name = schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]
    return {key: SAMPLES.get(key, "x") for key in DOCUMENT["components"]["schemas"].get(name, {}).get("required", ())}


def test_every_call_refuses_an_unknown_key(api, db):
    assert len(CALLS) > 70
    for method, route, call in CALLS:
        asked = [one["name"] for one in call["parameters"] if one["in"] == "query" and one["required"]]
        url = re.sub(r"{\w+}", "1", route[1:]) + "?" + "".join(f"{key}={SAMPLES.get(key, 'x')}&" for key in asked)
        body = required_keys(call) if method == "post" else None
        answers = [api(f"{url}mistyped=1", body)]
        if body is not None and not route.endswith("/imports"):
            answers.append(api(url, body | {"mistyped": 1}))
        for answer in answers:
            assert (answer.status_code, "mistyped" in answer.text) == (422, True), (route, answer.text)
    assert not AuditEntry.objects.exists()


def test_a_stranger_does_not_learn_the_keys(api, db):
    assert api("events?mistyped=1", token="wrong").status_code == 401


def test_nested_keys_two_values_and_other_shapes_are_refused(api, inbox):
    name = inbox(LATEST).name
    item = {"aggregate_id": "a", "version": 1, "state": {"any": "key"}}
    assert api(f"streams/{name}/baselines", {"items": [item | {"epok": 1}]}).status_code == 422
    assert api("operations", {"action": "redrive", "filter": {"strem": name}}).status_code == 422
    assert api("dead-letters?reason=gap_timeout&reason=version_reset").status_code == 422
    assert api(f"streams/{name}/pause", ["note"]).status_code == 422
    assert not AuditEntry.objects.exists()
    assert api(f"streams/{name}/baselines", {"items": [item]}).status_code == 200


class Inner(Schema):
    size: int = 0


class Outer(Schema):
    parts: list[Inner] | None = None


later = NinjaAPI(urls_namespace="later")
keys.refuse_unknown(later)
later.add_exception_handler(BadRequest, lambda request, error: later.create_response(request, str(error), status=422))


@later.post("/things")
def make_thing(request, body: Outer):
    return "made"


urlpatterns = [path("later/", later.urls)]


@pytest.mark.urls(__name__)
def test_a_new_call_is_checked_at_every_depth(client, settings):
    settings.MIDDLEWARE = []
    assert client.post("/later/things", {"parts": [{"size": 1}]}, "application/json").json() == "made"
    refused = client.post("/later/things", {"parts": [{}, {"sise": 1}]}, "application/json")
    assert (refused.status_code, "body.parts[1]" in refused.text) == (422, True)


def test_every_list_takes_limit_and_cursor():
    for _, route, call in CALLS:
        if "/Page_" in str(call["responses"]):
            assert {"limit", "cursor"} <= {one["name"] for one in call["parameters"]}, route


def test_streams_are_paged_by_name(api, inbox):
    for name in ("b", "a", "c"):
        inbox(LATEST, name=name)
    first = api("streams?limit=2").json()
    rest = api(f"streams?limit=2&cursor={first['next']}").json()
    assert ([one["name"] for one in first["items"] + rest["items"]], rest["next"]) == (["a", "b", "c"], None)


def test_no_two_shapes_share_a_name():
    """The OpenAPI document would give both calls the keys of one."""

    def shapes(base):
        return {found for one in base.__subclasses__() for found in {one, *shapes(one)}}

    names = Counter(one.__name__ for one in shapes(Schema) if one.__module__.startswith("consoleapp."))
    assert [name for name, count in names.items() if count > 1] == []
