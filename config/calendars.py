"""The settings of one calendar."""

from config.section import Section


class Calendar(Section):
    url: str
