"""Every field of every page, form and call gets each kind of value that is apt to break one. The rest is right."""

import json
import re
from urllib.parse import quote, urlencode

import pytest
from django.db import transaction
from django.http import QueryDict
from django.test import Client

from consoleapp.api.root import api as calls
from ingest.alerts import evaluation
from ingest.models import AuditEntry, Replay
from ingest.store import causes
from tests.fuzz import scene
from tests.fuzz.making import TIMES
from tests.support.people import person, signed_in
from tests.support.replays import finish
from tests.support.routes import routes

pytestmark = pytest.mark.slow

# Letters that do not compress, so that they are too long for an index.
LONG = "".join(chr(0x4E00 + pow(n, 3, 20_011)) for n in range(1900))
TEXTS = ["a\0", LONG, "9" * 19, "9999-12-30T23:59:60-23:59"]
# Only JSON can hold these.
VALUES = ["\ud800", 10**19]
if TIMES > 1:
    TEXTS += ["9" * 5000, "-1", "²", "nan", "36500d", "a.b=\0", "0001-01-01T00:00+23:59", "9999-12-31T23:59:60"]
    VALUES += [10**400, float("inf"), None, [["\0"]], {"\ud800\0": 1}]
RIGHT = {
    "note": "n",
    "name": "new",
    "role": "operator",
    "password": "another long walk",
    "action": "redrive",
    "filter": {"stream": "ledger", "aggregate_id": "a", "text": "a", "ids": [1]},
    "by": "1m",
    "extend_by": "1m",
    "payload": (_EVENT := '{"id": "e", "aggregate_id": "e", "version": 1}'),
    "body": _EVENT,
    "items": [{"aggregate_id": "new", "version": 1, "state": {}}],
    "aggregate_id": "tie",
    "id": "tie",
    "stream": "stamps",
    "destination": "crm",
    "q": "data.id=x",
    "sure": "on",
    "version": "5",
    "state": "{}",
}
# On a page these are filters, which would leave it empty or be refused.
FILTERS = ("aggregate_id", "stream", "destination")


class Prober:
    """Each request is rolled back, so that the next finds its item as it was."""

    def __init__(self, user):
        self.client, self.cookies = Client(raise_request_exception=False), signed_in(user).cookies
        self.failures, self.actions, self.sent = [], set(), 0

    def api(self, path, body=None):
        method = "GET" if body is None else "POST"
        answer = self._send(method, f"/api/{path}", json.dumps(body), "application/json")
        assert answer.status_code < 300, answer.text
        return answer.json()

    def __call__(self, method, path, body="", content_type="application/json"):
        """Whether it was taken."""
        with transaction.atomic():
            last, answer = AuditEntry.objects.latest("pk").pk, self._send(method, path, body, content_type)
            done = set()
            if answer.status_code >= 500:
                self.failures.append(f"{method} {path:.80}: {answer.exc_info[1]!r:.200}")
            else:
                answer.getvalue()
                done = set(AuditEntry.objects.filter(pk__gt=last).values_list("action", flat=True))
            transaction.set_rollback(True)
        self.sent += 1
        self.actions |= done
        return bool(done) if method == "POST" else answer.status_code == 200

    def conclude(self):
        print(f"{self.sent} requests, which led to: {' '.join(sorted(self.actions))}", *self.failures, sep="\n")
        assert not self.failures
        assert len(self.actions) > 20

    def _send(self, method, path, body, content_type):
        self.client.cookies.update(self.cookies)
        self.client.cookies.pop("messages", None)
        return self.client.generic(method, path, body, content_type, headers={"Authorization": "Bearer admin"})


@pytest.fixture
def probe(inbox, receiver, settings):
    settings.INORDER_API_TOKEN = "admin"
    streams = [inbox(text, name=name) for name, text in scene.STREAMS.items()]
    for name, text in scene.destinations(receiver).items():
        inbox.configure(f"destinations.{name}", text)
    for stream in streams:
        stream.send(*scene.bodies(stream.name))
        stream.deliver()
    causes.file()
    evaluation.watch()
    prober = Prober(person("root", "admin"))
    scene.act(prober.api)
    finish(Replay.objects.get())
    prober.ids = scene.ids(prober.api)
    return prober


def addresses(template, ids):
    """With each real id, and then with each odd one."""
    places = re.findall(r"([\w-]*)/<[\w:]+>", template)
    if not places:
        return [template], []
    real = [ids.get(places[0], ["gap"]), *[["tie"]] * (len(places) - 1)]

    def fill(*values):
        values = iter(values)
        return re.sub(r"<[\w:]+>", lambda _: quote(str(next(values)), safe=""), template)

    rest = [some[0] for some in real]
    odd = [fill(*rest[:at], text, *rest[at + 1 :]) for at in range(len(places)) for text in TEXTS[:3]]
    return [fill(one, *rest[1:]) for one in real[0]], odd


def variants(right, odd):
    """Copies of `right` with one part, at any depth, replaced."""
    yield from odd
    for key, value in right.items() if isinstance(right, dict) else ():
        yield from (right | {key: one} for one in variants(value, odd))
    if isinstance(right, list):
        yield from ([one] for one in variants(right[0], odd))


def test_the_api(probe):
    document = calls.get_openapi_schema(path_prefix="/api/")
    for path, methods in document["paths"].items():
        real, odd = addresses(path.replace("{", "<").replace("}", ">"), probe.ids)
        for method, call in methods.items():
            shape = re.search(r"schemas/(\w+)", json.dumps(call.get("requestBody")))
            fields = document["components"]["schemas"][shape[1]]["properties"] if shape else {}
            body = {name: RIGHT.get(name) for name in fields if name in RIGHT and name != "extend_by"}
            query = {one["name"]: one["required"] for one in call["parameters"] if one["in"] == "query"}
            needed = {name: RIGHT[name] for name in query if query[name]}

            def send(url, query=needed, body=body, method=method):
                return probe(method.upper(), f"{url}?{urlencode(query)}", json.dumps(body))

            url = next(filter(send, real), real[0])
            for one in odd:
                send(one)
            for name in query:
                for text in TEXTS:
                    send(url, query=needed | {name: text})
            for name in fields:
                for value in variants(RIGHT.get(name), TEXTS + VALUES):
                    send(url, body=body | {name: value})
    probe.conclude()


def test_the_console(probe, monkeypatch):
    def spy(method):
        def watched(self, key, *rest, **more):
            if not self._mutable:  # as it is while Django fills it
                asked.add(key)
            return method(self, key, *rest, **more)

        return watched

    asked = set()
    for name in ("__getitem__", "__contains__", "getlist"):
        monkeypatch.setattr(QueryDict, name, spy(getattr(QueryDict, name)))
    for route in routes():
        if route.name.partition(":")[0] not in ("console", "django_rq"):
            continue
        real, odd = addresses(route.template, probe.ids)
        for method in ("GET", "POST"):
            right = {name: value for name, value in RIGHT.items() if isinstance(value, str) and name not in FILTERS}
            right |= {"destination": "crm"} if "replay" in route.template else {}
            right |= {"state": "dead"} if method == "GET" else {}

            def send(url, fields=right, method=method):
                form = urlencode(fields)
                return probe(method, f"{url}?{form}", form * (method == "POST"), "application/x-www-form-urlencoded")

            asked.clear()
            url = next(filter(send, real), real[0])
            for one in odd:
                send(one)
            for name in sorted(asked - {"csrfmiddlewaretoken"}):
                for text in TEXTS:
                    send(url, right | {name: text})
    probe.conclude()
