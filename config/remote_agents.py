"""An agent that Workers may delegate to over A2A."""

from config.section import Section


class RemoteAgent(Section):
    pass
