"""The [console] table."""

from config.section import Section


class Console(Section):
    pass
