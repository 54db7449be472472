"""The tools of the MCP servers that the settings name."""

from typing import Any

from kernel.tools import Tool
from workers.kit import Kit


def tools(kit: Kit) -> list[Tool[Any]]:
    return []
