"""OpenTelemetry spans from a Trigger to its reply. With no collector they do nothing, and the SDK is not loaded.

A trace's id is a hash of its Trigger's id, so processes pass nothing along.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING

from opentelemetry import trace
from opentelemetry.context import Context

from config.load import Config
from config.process import background
from config.settings import Telemetry

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

Attribute = str | int | float | bool | None

_PATH = "/v1/traces"
_BATCH_MILLISECONDS = 250  # Also the most that a killed process loses.
_NAME = re.compile(r"[\w.:/@-]{1,100}", re.ASCII)
_next_trace_id: ContextVar[int | None] = ContextVar("next_trace_id", default=None)
_settings: Telemetry | None = None  # Only the daemon sets it. A command traces nothing, and may lack the SDK.


def configure(config: Config) -> None:
    """Starts no thread and opens no connection, so it may come before a fork."""
    global _settings
    _settings = config.settings.telemetry
    _provider.cache_clear()


def is_on(settings: Telemetry) -> bool:
    standard = os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return bool(settings.endpoint or standard)


@cache
def _provider(pid: int) -> "TracerProvider | None":
    """Each process makes its own, and so shares no thread or socket with another."""
    if _settings is None or not is_on(_settings):
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

    class Ids(RandomIdGenerator):
        def generate_trace_id(self) -> int:
            return _next_trace_id.get() or super().generate_trace_id()

    exporter = OTLPSpanExporter(
        endpoint=_settings.endpoint and _settings.endpoint.rstrip("/").removesuffix(_PATH) + _PATH,
        headers={name: value.get_secret_value() for name, value in _settings.headers.items()} or None,
    )
    resource = Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or "spola"})
    provider = TracerProvider(resource=resource, id_generator=Ids(), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=_BATCH_MILLISECONDS))
    return provider


@contextmanager
def span(name: str, trigger_id: str | None, /, **attributes: Attribute) -> Iterator[Callable[..., None]]:
    """A span in that Trigger's trace, or with None under the current span. It yields a function that adds attributes.

    Outside its Trigger's trace it is a root there, since a made-up parent would be a span that never arrives.
    """
    trace_id = int.from_bytes(hashlib.sha256(trigger_id.encode()).digest()[:16]) if trigger_id else None
    is_nested = trace_id in (None, trace.get_current_span().get_span_context().trace_id)
    _next_trace_id.set(trace_id)
    tracer = (_provider(os.getpid()) or trace.NoOpTracerProvider()).get_tracer("spola")
    # An error's message may quote a prompt, so only its class is recorded.
    with tracer.start_as_current_span(
        name, None if is_nested else Context(), record_exception=False, set_status_on_exception=False
    ) as started:
        _annotate(started, trigger=trigger_id, **attributes)
        try:
            yield partial(_annotate, started)
        except Exception as error:
            started.set_attribute("error.type", type(error).__name__)
            started.set_status(trace.StatusCode.ERROR)
            raise


def _annotate(started: trace.Span, /, **attributes: Attribute) -> None:
    """Only ids, names and counts. A model chooses some values, such as a tool's name, and may put a sentence there."""
    for key, value in attributes.items():
        if value is not None and (not isinstance(value, str) or _NAME.fullmatch(value)):
            started.set_attribute(f"spola.{key}", value)


def flush(seconds: float = 2) -> None:
    """For a process that is about to exit. It waits on a thread, because the SDK's flush ignores its timeout."""
    if provider := _provider(os.getpid()):
        wait([background.start(provider.force_flush)], seconds)
