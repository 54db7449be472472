"""A reviewer's verdict on a card, and filing artifacts."""

from typing import Any

from kernel.tools import Tool
from workers.kit import Kit


def tools(kit: Kit) -> list[Tool[Any]]:
    return []
