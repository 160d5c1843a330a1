import json
import os
import socket
import subprocess
import sys
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.engine import event
from tests.support.receiver import SECRET, Receiver
from tests.support.service import ROOT, VERIFY, eventually
from tests.tracing.support import HEADERS, OTHER, SPAN, TRACE, parent


@pytest.fixture
def collector():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def spans_at(collector):
    """Each with the attributes of its resource and its own."""
    for request in collector.requests:
        for resource in ExportTraceServiceRequest.FromString(request.raw).resource_spans:
            for span in resource.scope_spans[0].spans:
                pairs = [*resource.resource.attributes, *span.attributes]
                yield span, {one.key: one.value.string_value or one.value.int_value for one in pairs}


def streams(receiver):
    crm = receiver.table("plans", 'send = "events"', 'retry = { base = "10ms" }')
    return f'[streams.plans]\nordering = "latest"\n{VERIFY}\n[destinations.crm]\n{crm}'


def test_serve_sends_spans_in_the_events_trace_when_it_stops(make_service, receiver, collector):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "600000", "TEST_SIGNING": SECRET}
    service, statuses = make_service(streams(receiver), env=env), iter([500])
    receiver.answer = lambda message: next(statuses, 200)
    service.start()
    service.post("plans", event("private", 1, data={"email": "private@example.com"}), HEADERS)
    eventually(receiver.statuses, [500, 200])
    service.post("plans", event("unsampled", 1), {"traceparent": parent(OTHER, "00")})
    eventually(lambda: len(receiver.requests), 3)
    service.send("plans", event("untraced", 1))
    eventually(lambda: len(receiver.requests), 4)
    failed, retried, unsampled, begun = (one.headers["traceparent"].split("-") for one in receiver.requests)
    assert [one["event_id"] for one in service.api(f"events?key={begun[1]}").json["items"]] == ["untraced-1"]
    assert collector.requests == []
    assert (service.stop(), service.errors) == (0, [])

    spans = sorted(spans_at(collector), key=lambda one: one[0].start_time_unix_nano)
    own = [(span, said) for span, said in spans if span.trace_id.hex() == TRACE]
    assert [(span.name, said["inorder.outcome"], said.get("error.type")) for span, said in own] == [
        ("intake plans", "accepted", None),
        ("apply plans", "applied", None),
        ("deliver crm", "server_error", "server_error"),
        ("deliver crm", "delivered", None),
    ]
    assert {(span.parent_span_id.hex(), said["service.name"]) for span, said in own} == {(SPAN, "inorder")}
    assert [failed[1:3], retried[1:3]] == [[TRACE, span.span_id.hex()] for span, _ in own[2:]]
    assert receiver.requests[0].headers["tracestate"] == HEADERS["tracestate"]
    assert (unsampled[1], unsampled[3]) == (OTHER, "00")
    root, *children = (span for span, _ in spans if span.trace_id.hex() == begun[1])
    assert (root.parent_span_id, [span.parent_span_id for span in children]) == (b"", [root.span_id] * 2)
    assert len(spans) == 7
    assert not any(b"private" in request.raw for request in collector.requests)


def test_a_collector_that_never_answers_holds_up_nothing(make_service, receiver):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
            "OTEL_BSP_SCHEDULE_DELAY": "1",
        }
        service = make_service(streams(receiver), env=env | {"TEST_SIGNING": SECRET}).start()
        for version in (1, 2, 3):
            assert service.post("plans", event("a", version), HEADERS).status == 200
            eventually(lambda: len(receiver.requests), version)
        assert service.stop() == 0


def python(code, **env):
    own = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | env
    command = [sys.executable, "-c", f"import sys; from ingest.tracing import spans\n{code}"]
    return subprocess.run(command, env=own, cwd=ROOT, capture_output=True, text=True, timeout=25, check=True)


ONE_SPAN = "spans.tracer().start('one', 'INTERNAL', None).end({})"
NOWHERE = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}


@pytest.mark.parametrize("env", [{"OTEL_SERVICE_NAME": "x"}, NOWHERE | {"OTEL_SDK_DISABLED": "TRUE"}])
def test_when_off_no_tracer_or_exporter_is_imported(env):
    code = """
import django; django.setup()
import consoleapp.urls, ingest.worker.worker, ingest.sources.http.handler, ingest.destinations.transports.http.transport
print(spans.tracer(), [name for name in sys.modules if name in ("ingest.tracing.sdk", "opentelemetry.exporter.otlp")])
"""
    assert python(code, DJANGO_SETTINGS_MODULE="consoleapp.settings", **env).stdout == "None []\n"


@pytest.mark.parametrize(
    ("name", "value"), [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_TRACES_EXPORTER", "zipkin")]
)
def test_what_is_not_installed_is_named(name, value):
    done = python("print(spans.tracer())", **NOWHERE, **{name: value})
    assert done.stdout == "None\n"
    assert all(word in done.stderr for word in (name, value, "not installed"))


def test_service_name_and_sampler_are_the_standard_ones(collector):
    env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/own", "OTEL_SERVICE_NAME": "inbox"}
    python(ONE_SPAN, **env, OTEL_TRACES_SAMPLER="always_off")
    python(ONE_SPAN, **env)
    assert [said["service.name"] for _, said in spans_at(collector)] == ["inbox"]
    assert collector.requests[0].path == "/own"


def test_a_process_ends_though_its_spans_cannot_be_sent():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert python(ONE_SPAN, OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_EXPORTER_OTLP_TIMEOUT="600").returncode == 0


def test_a_hosts_provider_is_used_with_no_variable():
    code = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
with trace.use_span(view := trace.get_tracer("host").start_span("view")):
    {ONE_SPAN}
"""
    span = json.loads(python(code).stdout)
    assert (span["name"], bool(span["parent_id"])) == ("one", True)
