"""`spola mcp`"""


def mcp() -> None:
    """Serve the memory over MCP on standard input and output."""
