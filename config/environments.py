"""The settings of the environments that Workers' commands run in."""

from config.section import Section


class Environments(Section):
    pass
