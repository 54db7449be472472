"""Checks an agent's definition, and combines its limits with those of the settings."""

from config import agent_folders
from config.agent_files import MANIFEST, BadFolder, Files
from config.agent_folders import Agent
from config.errors import UsageError
from config.settings import Settings
from store import agents
from store.database import Tx
from work.schedules import patterns


def parse(name: str, files: Files) -> Agent:
    agent = agent_folders.parse(name, files)
    for pattern in agent.subscriptions:
        try:
            patterns.parse_filter(pattern)
        except UsageError as error:
            raise BadFolder(f"{MANIFEST}: subscriptions: {error}") from None
    return agent


def caps(tx: Tx, settings: Settings) -> dict[str, int]:
    """How many Workers of each agent may run at once: the lower of the settings' cap and the folder's."""
    found = {name: agent.concurrency for name, agent in settings.agents.items() if agent.concurrency}
    for agent in agents.every(tx):
        if own := agent.limits.get("concurrency"):
            found[agent.name] = min(own, found.get(agent.name, own))
    return found
