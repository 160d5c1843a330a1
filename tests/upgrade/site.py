"""A service on format 1's streams file, seen only as its users see it. Both the old release and today's code run so."""

import contextlib
import threading
from pathlib import Path
from urllib.parse import quote, urlencode

from tests.support.receiver import SECRET, Receiver
from tests.support.service import Service, eventually

FORMAT_1 = Path(__file__).with_name("format1")
# For each list of the API, the keys that an upgrade must leave alone. Times are left out, since loading moves them.
_EVENT_KEYS = ("id", "event_id", "aggregate_id", "version", "type", "state", "occurred_at")
_LISTS = {
    "dead-letters?": ("id", "event_id", "aggregate_id", "reason", "error", "destination"),
    "dead-letters?state=discarded&": ("id", "event_id", "reason"),
    "gaps?": ("id", "aggregate_id", "state", "missing", "waiting"),
    "causes?": ("id", "pattern", "count", "note"),
    "audit?": ("id", "actor", "action", "note"),
}
_SITE_LISTS = {
    "operations": ("id", "action", "status", "total"),
    "users": ("id", "name", "role"),
    "tokens": ("id", "name", "role"),
}
_COUNTS = ("applied", "stale", "parked", "pending", "retrying", "dead", "discarded", "duplicates")
_AGGREGATE_KEYS = ("epoch", "version", "revision", "state", "deleted", "tied")


class Site:
    def __init__(self, service, receiver):
        self.service, self.receiver = service, receiver

    def api(self, path, body=None):
        answer = self.service.api(path, body)
        assert answer.status in (200, 201, 202), (path, answer.body)
        return answer.json

    def items(self, path, **query):
        return self.api(f"{path}?{urlencode(query)}")["items"]

    def post(self, stream, request):
        """A body, or a body and headers. Gives (accepted, duplicates, invalid)."""
        body, headers = request if isinstance(request, tuple) else (request, {})
        answer = self.service.post(stream, body, headers)
        assert answer.status == 200, answer.body
        return tuple(answer.json[key] for key in ("accepted", "duplicates", "invalid"))

    def send(self, stream, *requests):
        """Each is decided before the next."""
        for request in requests:
            self.post(stream, request)
            eventually(lambda: self.service.counts(stream)["pending"], 0)

    def aggregate(self, stream, id):
        answer = self.service.api(f"streams/{stream}/aggregates/{quote(id, safe='')}")
        return answer.json if answer.status == 200 else None

    def state(self, stream, id):
        return self.service.state(stream, id)

    def event(self, stream, id):
        return next(one for one in reversed(self.items("events", stream=stream)) if one["event_id"] == id)

    def letter(self, stream, aggregate_id):
        return eventually(lambda: self.items("dead-letters", stream=stream, aggregate_id=aggregate_id))[-1]

    def act(self, stream, aggregate_id, action, **body):
        self.api(f"dead-letters/{self.letter(stream, aggregate_id)['id']}/{action}", {"note": "checked"} | body)

    def replay(self, stream, name, **options):
        path = f"replays/{self.api('replays', {'stream': stream, 'destination': name} | options)['id']}"
        eventually(lambda: self.api(path)["status"], "done")
        return self.api(path)

    def received(self, destination):
        return [request for request in self.receiver.requests if request.path == f"/{destination}"]

    def wait_until_sent(self, destination):
        eventually(lambda: self.api(f"destinations/{destination}")["counts"]["pending"], 0)

    def records(self, streams):
        """What the API shows of these streams, and of the site, by a name for each record."""
        found = {}
        for path, keys in _SITE_LISTS.items():
            found |= {f"{path} {item['id']}": [item[key] for key in keys] for item in self.items(path)}
        for stream in streams:
            counts, events = self.service.counts(stream), self.items("events", stream=stream)
            found[f"{stream} counts"] = [counts[key] for key in _COUNTS]
            for path, keys in _LISTS.items():
                for item in self.api(f"{path}stream={stream}")["items"]:
                    found[f"{stream} {path} {item['id']}"] = [item[key] for key in keys]
            for one in events:
                outcomes = [attempt["outcome"] for attempt in self.items(f"events/{one['id']}/attempts")]
                payload = self.service.api(f"events/{one['id']}/payload")
                shown = payload.body.decode() if payload.status == 200 else None
                found[f"{stream} event {one['id']}"] = [*(one[key] for key in _EVENT_KEYS), outcomes, shown]
            for id in sorted({one["aggregate_id"] for one in events if one["aggregate_id"]}):
                row = self.aggregate(stream, id)
                found[f"{stream} aggregate {id}"] = row and [row[key] for key in _AGGREGATE_KEYS]
        return found


@contextlib.contextmanager
def unstarted(folder, env=None, **options):
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        streams = (FORMAT_1 / "streams.toml").read_text().replace("RECEIVER", receiver.url)
        files = {"rules.py": (FORMAT_1 / "rules.py").read_text()}
        service = Service(folder, streams, files=files, env={"TEST_SIGNING": SECRET} | (env or {}), **options)
        try:
            yield Site(service, receiver)
        finally:
            service.close()
            receiver.shutdown()
