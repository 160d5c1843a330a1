import http.client
import itertools
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support.engine import event
from tests.support.service import TOKEN, VERIFY, eventually, still_running

STREAMS = f"""
[streams.plans]
ordering = "latest"
{VERIFY}
[streams.ledger]
ordering = "sequence"
projector = "books:project"
verify = {{ scheme = "bearer", secret_file = "token" }}
"""
ADDED = f'[streams.added]\nordering = "latest"\n{VERIFY}\n'
CODE = "def project(state, event):\n    return {'code': %r}\n"
OLD, NEW = ({"Authorization": f"Bearer {word * 8}"} for word in ("first", "second"))


def traffic(service, name, keep_alive, over):
    """Sends until told not to, and never sends again: any refusal or reset raises."""
    headers = {"Authorization": f"Bearer {TOKEN}"} | ({} if keep_alive else {"Connection": "close"})
    with closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)) as connection:
        for version in itertools.count(1):
            connection.request("POST", "/in/plans", json.dumps(event(name, version)), headers)
            assert json.load(connection.getresponse())["accepted"] == 1
            if not keep_alive:
                connection.close()
            if over.wait(0.01):
                return version


def refuses_connections(service):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", service.port)) != 0


def test_reload_and_shutdown_refuse_no_request(make_service):
    files = {"books.py": CODE % "old", "token": "first" * 8}
    service = make_service(STREAMS, files=files, command=("serve", "--workers", "1")).start()

    def reload(files, expected):
        for name, text in files.items():
            (service.folder / name).write_text(text)
        service.process.send_signal(signal.SIGHUP)
        eventually(lambda: expected in service.log, seconds=90)

    assert service.post("ledger", event("a", 1), OLD).status == 200
    eventually(lambda: service.state("ledger", "a"), {"code": "old"})
    over = threading.Event()
    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(traffic, service, f"sender-{n}", n % 2, over) for n in range(4)]
        try:
            reload({"streams.toml": "[half edited", "token": "second" * 8}, "is not valid TOML")
            reload({"streams.toml": STREAMS + ADDED, "books.py": "import os; os._exit(7)"}, "with status 7")
            assert service.log.count("Not reloaded") == 2
            assert service.post("added", event("a", 1)).status == 404
            assert [service.post("ledger", event("a", 1), token).status for token in (OLD, NEW)] == [200, 401]
            old = service.pids("serve.web") + service.pids("-m django")
            reload({"books.py": CODE % "fixed"}, "Reloaded")
        finally:
            over.set()
    sent = sum(sender.result() for sender in senders)
    assert still_running(old) == {}
    assert [service.post("ledger", event("a", 2), token).status for token in (OLD, NEW)] == [401, 200]
    service.send("added", event("a", 1))
    eventually(lambda: service.state("ledger", "a"), {"code": "fixed"})
    eventually(lambda: service.state("added", "a"), {"n": 1})
    eventually(lambda: sum(service.counts("plans")[state] for state in ("applied", "stale")), sent)

    # A connection that is open when the service is told to stop, and has yet to say a word.
    with closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)) as late:
        late.connect()
        service.process.terminate()
        eventually(lambda: refuses_connections(service))
        late.request("POST", "/in/plans", json.dumps(event("late", 1)), {"Authorization": f"Bearer {TOKEN}"})
        assert json.load(late.getresponse())["accepted"] == 1
    assert service.process.wait(60) == 0
    assert [line for line in service.errors if "Not reloaded" not in line] == []
