"""What the tools of one run are made from."""

from contextlib import ExitStack
from dataclasses import dataclass

from config.agent_folders import Agent
from config.load import Config
from config.workers import Workers, names
from connectors.services import Services
from kernel.keeper import Keeper
from memory.search import Search
from store.sessions import Lease
from store.workers import Worker
from workers.site import Site


@dataclass(frozen=True)
class Kit:
    config: Config
    services: Services
    search: Search
    lease: Lease
    keeper: Keeper
    site: Site
    worker: Worker  # As it stood when the run began.
    agent: Agent
    closing: ExitStack  # Closed when the run ends.

    @property
    def limits(self) -> Workers:
        """The settings' own, and lower where the agent asks for less."""
        given = self.config.settings.workers
        return given.model_copy(
            update={key: min(value, getattr(given, key)) for key, value in self.agent.limits.items()}
        )

    def allows(self, tool: str) -> bool:
        wanted = self.agent.tools is None or tool == "report" or names(self.agent.tools, tool)
        return wanted and self.config.settings.workers.allows(tool)
