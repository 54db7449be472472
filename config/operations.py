"""The settings for keeping data and for telemetry."""

from config.section import Section


class Retention(Section):
    pass


class Telemetry(Section):
    pass
