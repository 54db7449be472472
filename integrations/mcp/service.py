"""MCP's parts, as the registry finds them, and its checks. The SDK is imported only where a server is set up."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from config.load import Config
from config.process import programs
from integrations.base import Integration
from integrations.mcp import tools
from ports.errors import ServiceError
from ports.setup import Check, Finding, failed, ok, warning
from workers.run_context import ToolProvider
from workers.sandbox.host import Host

_REMEDY = "Check [workspaces.{}.mcp.{}]; docs/mcp.md says what a server is given."


class Mcp(Integration):
    def worker_tools(self) -> ToolProvider:
        return ToolProvider(tools.tools)

    def checks(self, config: Config, workspace: str) -> Sequence[Check]:
        return [
            Check(
                "mcp", partial(_list_tools, config, workspace, name), _REMEDY.format(workspace, name), name, workspace
            )
            for name in config.settings.workspaces[workspace].mcp
        ]


def _list_tools(config: Config, workspace: str, name: str) -> Iterator[Finding]:
    """Starts the server as a Worker would."""
    from integrations.mcp.client import McpClient

    settings = config.settings.workspaces[workspace].mcp[name]
    host = Host(config, programs.bubblewrap() if settings.is_sandboxed else None)
    with tempfile.TemporaryDirectory(dir=config.home) as scratch:
        client = McpClient(settings, threading.Event(), partial(host.start_server, Path(scratch), workspace, name))
        try:
            with contextlib.closing(client):
                offered = f"it offers {len(client.tools())} tool(s)"
        except ServiceError as error:
            yield failed("mcp", error, _REMEDY.format(workspace, name))
            return
    if settings.command and not settings.is_sandboxed:
        detail = f"{offered}, with no sandbox: it can read Spola's settings, secrets and database"
        yield warning("mcp", detail, "Remove its `environment`, unless you trust it as you do Spola.")
    else:
        yield ok("mcp", f"{offered}, from a sandbox" if settings.command else offered)


INTEGRATION = Mcp()
