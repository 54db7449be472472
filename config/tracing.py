"""Spans from a Trigger to its reply. With no collector they do nothing, and no SDK is imported."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from config.load import Config
    from config.tracing_otlp import Collector

Attribute = str | int | float | bool | None


class Annotate(Protocol):
    def __call__(self, **attributes: Attribute) -> None:
        """Adds what is known only once the work is done."""


def _ignore(**attributes: Attribute) -> None:
    pass


_OFF: AbstractContextManager[Annotate] = nullcontext(_ignore)
_collector: Collector | None = None


def configure(config: Config) -> None:
    """Starts no thread and opens no connection, so it may come before a fork."""
    global _collector
    settings = config.settings.telemetry
    standard = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if settings.endpoint or standard:
        from config.tracing_otlp import Collector

        _collector = Collector(settings)
    else:
        _collector = None


def span(name: str, trigger_id: str | None, /, **attributes: Attribute) -> AbstractContextManager[Annotate]:
    """A span in that Trigger's trace, or with None under the current span. Attributes are ids and counts."""
    return _collector.span(name, trigger_id, attributes) if _collector else _OFF


def flush(seconds: float = 2) -> None:
    """For a process that is about to exit. It waits no longer than this for the collector."""
    if _collector:
        _collector.flush(seconds)
