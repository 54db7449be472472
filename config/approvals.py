"""Which of a Worker's actions need a person."""

from config.section import Section


class Approvals(Section):
    pass
