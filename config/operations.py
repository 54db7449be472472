"""The settings for keeping data and for telemetry. docs/operations.md explains them."""

from pydantic import Field, field_validator

from config.section import Section
from config.values import Duration, Secret, WebAddress

_DAY = 86_400


class Retention(Section):
    keep: Duration | None = None  # Unset keeps everything.

    @field_validator("keep")
    @classmethod
    def _at_least_a_day(cls, seconds: float) -> float:
        """A bare 90 is seconds, and whoever wrote it meant days."""
        if seconds < _DAY:
            raise ValueError('must be at least a day; write it like "90d"')
        return seconds


class Telemetry(Section):
    endpoint: WebAddress | None = None  # An OTLP/HTTP collector, with or without /v1/traces.
    headers: dict[str, Secret] = Field(default_factory=dict)
