"""MCP's parts, as the registry finds them. The SDK is imported only where a server is set up."""

from collections.abc import Sequence

from config.load import Config
from integrations.base import Integration
from integrations.mcp import tools
from ports.setup import Check
from workers.run_context import ToolProvider


class Mcp(Integration):
    def worker_tools(self) -> ToolProvider:
        return tools.PROVIDER

    def checks(self, config: Config, workspace: str) -> Sequence[Check]:
        if not config.settings.workspaces[workspace].mcp:
            return ()
        from integrations.mcp import doctor

        return doctor.checks(config, workspace)


INTEGRATION = Mcp()
