"""Each MCP server, by starting it as a Worker would and listing its tools."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from config.load import Config
from config.process import programs
from integrations.mcp.client import McpClient
from ports.errors import ServiceError
from ports.setup import Check, Finding, failed, ok, warning
from workers.sandbox.host import Host


def checks(config: Config, workspace: str) -> list[Check]:
    return [
        Check("mcp", partial(_list_tools, config, workspace, name), _remedy(workspace, name), name, workspace)
        for name in config.settings.workspaces[workspace].mcp
    ]


def _remedy(workspace: str, name: str) -> str:
    return f"Check [workspaces.{workspace}.mcp.{name}]; docs/mcp.md says what a server is given."


def _list_tools(config: Config, workspace: str, name: str) -> Iterator[Finding]:
    settings = config.settings.workspaces[workspace].mcp[name]
    host = Host(config, programs.bubblewrap() if settings.is_sandboxed else None)
    with tempfile.TemporaryDirectory(dir=config.home) as scratch:
        client = McpClient(settings, threading.Event(), partial(host.start_server, Path(scratch), workspace, name))
        try:
            with contextlib.closing(client):
                offered = f"it offers {len(client.tools())} tool(s)"
        except ServiceError as error:
            yield failed("mcp", error, _remedy(workspace, name))
            return
    if settings.command and not settings.is_sandboxed:
        detail = f"{offered}, with no sandbox: it can read Spola's settings, secrets and database"
        yield warning("mcp", detail, "Remove its `environment`, unless you trust it as you do Spola.")
    else:
        yield ok("mcp", f"{offered}, from a sandbox" if settings.command else offered)
