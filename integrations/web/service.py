"""The web's parts, as the registry finds them."""

from integrations.base import Integration
from integrations.web import tools
from workers.run_context import ToolProvider


class Web(Integration):
    def worker_tools(self) -> ToolProvider:
        return tools.PROVIDER


INTEGRATION = Web()
