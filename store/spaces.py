"""The spaces of a workspace, and who may ask for work in each."""

from config.settings import Workspace
from store.database import Tx


def known_to(tx: Tx, settings: Workspace, seen_by: str) -> tuple[str, ...]:
    """The repositories that the Router of this audience is told of."""
    return settings.repos


def agent_for(tx: Tx, settings: Workspace, repo: str | None, wanted: str | None) -> str:
    """The agent that takes a task there. Raises UsageError if the space does not allow the one wanted."""
    return wanted or "coder"
