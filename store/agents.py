"""The agents of a workspace: those that Spola ships, and those installed in it."""

from config.agent_folders import Agent, shipped
from config.errors import UsageError
from store.database import Tx


def every(tx: Tx) -> list[Agent]:
    return list(shipped().values())


def get(tx: Tx, name: str) -> Agent:
    found = {agent.name: agent for agent in every(tx)}
    if name.strip().lower() not in found:
        raise UsageError(f"there is no agent {name[:80]!r}; the agents are: {', '.join(found)}")
    return found[name.strip().lower()]
