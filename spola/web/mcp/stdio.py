"""MCP on standard input and output."""

import anyio
from mcp import stdio_server

from spola.control.mcp_access import Credential
from spola.web.front import Front
from spola.web.mcp.server import create_server


def serve(front: Front, credential: Credential) -> None:
    """Until the input ends. Meanwhile the SDK sends whatever else is printed to standard error."""

    async def run() -> None:
        server = create_server(front, lambda _context: credential)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)
