"""Spans as a loopback OTLP/HTTP collector receives them, each case in a process of its own."""

import hashlib
import subprocess
import sys
import textwrap

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.doubles.server import Double, Response
from tests.world import Gate, clean_environ


class CollectorDouble(Double):
    def handle(self, request):
        assert request.path == "/v1/traces"
        return Response(b"", headers={"Content-Type": "application/x-protobuf"})

    def spans(self):
        batches = [ExportTraceServiceRequest.FromString(request.body) for request in self.log]
        return [s for batch in batches for of in batch.resource_spans for scope in of.scope_spans for s in scope.spans]


@pytest.fixture
def collector():
    double = CollectorDouble()
    yield double
    double.close()
    assert double.violations == []


def trace_of(trigger_id):
    return hashlib.sha256(trigger_id.encode()).digest()[:16]


def attributes(span):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}


def run(home, script, settings="[workspaces.default]", **variables):
    (home / "spola.toml").write_text(settings)
    head = "import os, sys, threading\nfrom config.load import load\nfrom config.process.tracing import *\nconfigure(load())\n"
    env = {name: value for name, value in clean_environ(SPOLA_HOME=str(home)).items() if not name.startswith("OTEL_")}
    done = subprocess.run(
        [sys.executable, "-c", head + textwrap.dedent(script)], env=env | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_with_no_collector_no_sdk_is_imported(tmp_path):
    script = """
        with span("policy", "trg_a", source="slack") as annotate:
            annotate(verdict="explicit")
        flush()
        print([name for name in sys.modules if name.startswith(("opentelemetry.sdk", "opentelemetry.exporter"))])
    """
    assert run(tmp_path, script) == "[]"


def test_spans_of_forked_processes_join_in_their_triggers_trace_and_hold_no_text(tmp_path, collector):
    script = """
        print(threading.active_count(), flush=True)
        if os.fork() == 0:
            with span("policy", "trg_a"):
                pass
            flush(30)
            os._exit(0)
        os.wait()
        with span("worker.run", "trg_a", worker="wrk_b", parent=None):
            with span("model.call", None) as annotate:
                annotate(tokens=12)
            with span("deliver", "trg_other"):
                pass
            try:
                with span("tool", None, name="the launch plan"):
                    raise ValueError("the launch plan")
            except ValueError:
                pass
        flush(30)
    """
    settings = f'[telemetry]\nendpoint = "{collector.url}/"\nheaders = {{ x-team = "a-collector-key" }}'
    assert run(tmp_path, script, settings) == "1"

    spans = {span.name: span for span in collector.spans()}
    assert len(collector.spans()) == 5
    assert {name for name in spans if spans[name].trace_id == trace_of("trg_a")} == spans.keys() - {"deliver"}
    assert (spans["deliver"].trace_id, spans["deliver"].parent_span_id) == (trace_of("trg_other"), b"")
    assert spans["model.call"].parent_span_id == spans["tool"].parent_span_id == spans["worker.run"].span_id
    assert attributes(spans["worker.run"]) == {"spola.trigger": "trg_a", "spola.worker": "wrk_b"}
    assert attributes(spans["model.call"]) == {"spola.tokens": 12}
    assert attributes(spans["tool"]) == {"error.type": "ValueError"}
    assert all(b"launch" not in request.body for request in collector.log)
    assert {request.headers["x-team"] for request in collector.log} == {"a-collector-key"}


def test_the_standard_variable_is_enough_and_a_hung_collector_does_not_hold_up_an_exit(tmp_path, collector):
    gate = Gate()
    collector.before = lambda request: gate.hold()
    script = """
        with span("policy", "trg_a"):
            pass
        flush()
    """
    run(tmp_path, script, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    gate.reached()
    assert [span.name for span in collector.spans()] == ["policy"]
    gate.open()
