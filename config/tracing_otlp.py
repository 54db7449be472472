"""Sends spans to an OTLP/HTTP collector. A trace's id is a hash of its Trigger's, so processes pass nothing along."""

import hashlib
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from config.operations import Telemetry
from config.tracing import Annotate, Attribute

_PATH = "/v1/traces"
_BATCH_MILLISECONDS = 250  # Also the most that a killed process loses.
_NAME = re.compile(r"[\w.:/@-]{1,100}", re.ASCII)
_wanted_trace: ContextVar[int | None] = ContextVar("wanted_trace", default=None)


def trace_id_of(trigger_id: str) -> int:
    return int.from_bytes(hashlib.sha256(trigger_id.encode()).digest()[:16])


class _Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return _wanted_trace.get() or super().generate_trace_id()


class Collector:
    def __init__(self, settings: Telemetry) -> None:
        self._settings = settings
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        """Each process makes its own exporter at its first span, and so shares no thread or socket with another."""
        self._lock = threading.Lock()
        self._provider: TracerProvider | None = None

    def _tracer(self) -> trace.Tracer:
        with self._lock:
            if self._provider is None:
                given = self._settings.endpoint
                exporter = OTLPSpanExporter(
                    endpoint=given and given.rstrip("/").removesuffix(_PATH) + _PATH,
                    headers={name: value.get_secret_value() for name, value in self._settings.headers.items()} or None,
                )
                resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "spola"})
                self._provider = TracerProvider(resource=resource, id_generator=_Ids(), shutdown_on_exit=False)
                self._provider.add_span_processor(
                    BatchSpanProcessor(exporter, schedule_delay_millis=_BATCH_MILLISECONDS)
                )
            return self._provider.get_tracer("spola")

    @contextmanager
    def span(self, name: str, trigger_id: str | None, attributes: Mapping[str, Attribute]) -> Iterator[Annotate]:
        """Outside its Trigger's trace it is a root there: a made-up parent would be a span that never arrives."""
        wanted = trace_id_of(trigger_id) if trigger_id else None
        nested = wanted in (None, trace.get_current_span().get_span_context().trace_id)
        token = _wanted_trace.set(wanted)
        try:
            started = self._tracer().start_span(name, context=None if nested else Context())
        finally:
            _wanted_trace.reset(token)

        def annotate(**attributes: Attribute) -> None:
            for key, value in attributes.items():
                # A model chooses some of these values, such as a tool's name, and may put a sentence there.
                if value is not None and (not isinstance(value, str) or _NAME.fullmatch(value)):
                    started.set_attribute(f"spola.{key}", value)

        annotate(**{"trigger": trigger_id, **attributes})
        # An error's message may quote a prompt, so only its class is recorded.
        with trace.use_span(started, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield annotate
            except Exception as error:
                started.set_attribute("error.type", type(error).__name__)
                started.set_status(trace.StatusCode.ERROR)
                raise

    def flush(self, seconds: float) -> None:
        """On a thread, because the SDK's flush ignores its timeout."""
        if self._provider:
            flushing = threading.Thread(target=self._provider.force_flush, daemon=True, name="flush")
            flushing.start()
            flushing.join(seconds)
