import itertools
import socket
import tracemalloc
from datetime import timedelta
from email.utils import format_datetime

import pytest
from django.utils import timezone

from ingest.destinations import actions
from ingest.models import DeliveryAttempt, Destination
from ingest.store import counts
from tests.support.engine import SEQUENCE, event
from tests.support.service import free_port

TWO_TRIES = 'retry = { attempts = 2, base = "1s" }'


def outcomes(delivery):
    return list(delivery.attempts.order_by("pk").values_list("outcome", flat=True))


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([200, 204], ["delivered"]),
        ([401, 403, 407], ["auth_failed"] * 2),
        ([404, 410, 421, 301, 307], ["destination_not_found"] * 2),
        ([400, 413, 422], ["validation_failed"]),
        ([500, 503, 409, 423, 424, 425], ["server_error"] * 2),
        ([408, 499], ["timeout"] * 2),
    ],
)
def test_each_status_has_its_outcome(wired, receiver, wait, statuses, expected):
    stream = wired(SEQUENCE, TWO_TRIES)
    receiver.answer = lambda message: (int(message["aggregate_id"]), {"Location": "/elsewhere"})
    stream.send(*(event(status, 1) for status in statuses))
    for _ in range(3):
        stream.deliver()
        wait(seconds=2)
    end = ("delivered", "") if expected == ["delivered"] else ("dead", expected[-1])
    for delivery in stream.deliveries:
        assert (outcomes(delivery), (delivery.state, delivery.reason)) == (expected, end)
        assert delivery.attempts.last().status == int(delivery.aggregate_id)
    assert {request.path for request in receiver.requests} == {"/hook"}
    assert +counts.destination_totals()[0]["crm"] == {end[0]: len(statuses)}


def test_retries_back_off_and_they_and_a_redrive_repeat_the_key(wired, receiver, wait):
    stream = wired(SEQUENCE, 'retry = { attempts = 3, base = "10s" }')
    receiver.answer = lambda message: 500
    stream.send(event("a", 1))
    for longest in (10, 20):
        stream.deliver()
        assert longest / 2 <= (stream.deliveries.get().due_at - timezone.now()).total_seconds() <= longest
        wait(seconds=longest)
    stream.deliver()
    receiver.answer = lambda message: 200
    stream.redrive(stream.deliveries.get(state="dead"))
    stream.deliver()
    assert [one.trigger for one in DeliveryAttempt.objects.order_by("pk")] == ["first", "retry", "retry", "redrive"]
    assert len({(request.headers["webhook-id"], request.raw) for request in receiver.requests}) == 1


def test_start_of_the_response_is_kept_without_secrets(wired, receiver, monkeypatch):
    monkeypatch.setenv("CRM_AUTH", "Bearer crm-token-123")
    stream = wired(SEQUENCE, 'headers_env = { Authorization = "CRM_AUTH" }')
    receiver.answer = lambda message: (401, {}, b"bad token crm-token-123 \0\xff" + b"x" * 50_000)
    stream.send(event("a", 1))
    stream.deliver()
    response = DeliveryAttempt.objects.get().response
    assert (response[:22], len(response)) == ("bad token [secret] \ufffd\ufffdx", 2000)


def test_no_connection_and_unknown_host(inbox, receiver, monkeypatch):
    stream = inbox(SEQUENCE)
    for name, host in {"closed": f"127.0.0.1:{free_port()}", "unknown": "receiver.invalid"}.items():
        table = receiver.table(stream.name, path="/?key=hidden").replace(receiver.url, f"http://{host}")
        inbox.configure(f"destinations.{name}", table)

    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    stream.send(event("a", 1))
    stream.deliver()
    assert [one.reason for one in stream.deliveries] == ["network_error", "destination_not_found"]
    assert "hidden" not in str([*stream.deliveries.values(), *Destination.objects.values()])


@pytest.mark.parametrize("manner", ["hanging", "trickling", "endless"])
def test_answer_that_never_ends_costs_one_timeout_and_little_memory(wired, receiver, manner):
    stream = wired(SEQUENCE, 'timeout = "400ms"')
    receiver.answer = {
        "hanging": lambda message: receiver.over.wait() and 200,
        "trickling": lambda message: (200, {}, (b"x" for _ in iter(lambda: receiver.over.wait(0.05), True))),
        "endless": lambda message: (200, {}, itertools.repeat(b"x" * 65536)),
    }[manner]
    stream.send(event("a", 1))
    tracemalloc.start()
    stream.deliver()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (outcomes(stream.deliveries.get()), peak < 4 << 20) == (["timeout"], True)


@pytest.mark.parametrize(("form", "seconds"), [("seconds", 120), ("date", 120), ("a year", 3600), ("nonsense", 1)])
def test_retry_after_holds_the_whole_destination_and_spends_no_retry(wired, receiver, wait, form, seconds):
    stream = wired(SEQUENCE, 'retry = { attempts = 1, base = "1s" }')
    later = format_datetime(timezone.now() + timedelta(seconds=120), usegmt=True)
    header = {"seconds": "120", "date": later, "a year": "31536000", "nonsense": "soon"}[form]
    receiver.answer = lambda message: (429, {"Retry-After": header}) if len(receiver.requests) == 1 else 200
    stream.send(event("a", 1))
    stream.deliver()
    stream.send(event("b", 1))
    wait(seconds=max(seconds - 2, 0))
    stream.deliver()
    assert receiver.statuses() == [429]
    wait(seconds=2)
    stream.deliver()
    assert receiver.statuses() == [429, 200, 200]


def test_outage_pauses_spends_no_retries_and_ends_with_a_probe(wired, receiver, wait):
    stream = wired(SEQUENCE, TWO_TRIES, "pause_after = 3", "concurrency = 1")
    receiver.answer = lambda message: 401
    stream.send(*(event(f"a{index}", version) for index in range(5) for version in (1, 2)))
    for _ in range(12):
        stream.deliver()
        wait(seconds=30)
    probed = list(DeliveryAttempt.objects.filter(trigger="probe").values_list("delivery__external_id", flat=True))
    assert (Destination.objects.get().paused, len(probed)) == ("automatic", 11)
    assert set(probed) == {f"a{index}-1" for index in range(5)}
    assert sum(stream.deliveries.values_list("failures", flat=True)) == 2

    receiver.answer = lambda message: 200
    stream.deliver()
    assert (Destination.objects.get().paused, [receiver.delivered(f"a{n}") for n in range(5)]) == ("", [[1, 2]] * 5)


def test_rejected_messages_do_not_pause(wired, receiver):
    stream = wired(SEQUENCE, "pause_after = 2")
    receiver.answer = lambda message: 422
    stream.send(*(event(name, 1) for name in "abc"))
    stream.deliver()
    assert Destination.objects.get().paused == ""


def test_operators_pause_is_never_probed_and_retry_now_cuts_a_back_off(wired, receiver, wait):
    stream = wired(SEQUENCE, 'retry = { base = "1h" }')
    actions.pause("crm", "tester")
    stream.send(event("a", 1))
    wait(hours=1)
    stream.deliver()
    assert receiver.requests == []
    receiver.answer = lambda message: 500 if len(receiver.requests) == 1 else 200
    actions.resume("crm", "tester")
    stream.deliver()
    assert actions.retry_now("crm", "tester") == 1
    stream.deliver()
    assert receiver.statuses() == [500, 200]


def test_changing_state_keeps_its_back_off(wired, receiver, wait):
    stream = wired(SEQUENCE, 'send = "state"')
    receiver.answer = lambda message: (503, {"Retry-After": "600"}) if len(receiver.requests) == 1 else 200
    for version in (1, 2, 3):
        stream.send(event("a", version))
        stream.deliver()
    wait(minutes=10)
    stream.deliver()
    assert (receiver.statuses(), receiver.delivered("a")) == ([503, 200], [3])


def test_refusal_stands_though_its_body_never_ends(wired, receiver):
    stream = wired(SEQUENCE, 'timeout = "2s"')
    receiver.answer = lambda message: (429, {"Retry-After": "60"}, iter(lambda: receiver.over.wait(0.05) or b"x", True))
    stream.send(event("a", 1))
    stream.deliver()
    assert outcomes(stream.deliveries.get()) == ["rate_limited"]


def test_keys_in_a_url_are_shown_nowhere(inbox, receiver, monkeypatch):
    monkeypatch.setenv("HOOK", f"{receiver.url}/T0000PATHKEY?key=query%2Fkey-123")
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.crm", f'stream = "{stream.name}"\nurl_env = "HOOK"\nsecret_env = "TEST_SIGNING"')
    echo = rb"/T0000PATHKEY?key=query%2Fkey-123 query\/key-123"
    receiver.answer = lambda message: (301, {"Location": "/T0000PATHKEY/?key=query%2Fkey-123"}, echo)
    stream.send(event("a", 1))
    stream.deliver()
    stored = str([*DeliveryAttempt.objects.values(), *stream.deliveries.values(), *Destination.objects.values()])
    assert ("PATHKEY" in stored, "key-123" in stored, "HTTP 301" in stored) == (False, False, True)


def test_probes_go_round_to_aggregates_that_are_backing_off(wired, receiver, wait):
    stream = wired(SEQUENCE, "pause_after = 3", 'retry = { base = "5h" }', "concurrency = 1")
    receiver.answer = lambda message: 500
    stream.send(*(event(name, 1) for name in "abz"))
    stream.deliver()
    Destination.objects.update(probed_aggregate="y")
    receiver.answer = lambda message: 500 if message["aggregate_id"] == "z" else 200
    for _ in range(2):
        wait(seconds=30)
        stream.deliver()
    assert Destination.objects.get().paused == ""
