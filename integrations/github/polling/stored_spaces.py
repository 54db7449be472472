"""Polls the GitHub spaces that a command made, which may come and go while the daemon runs."""

import time

from config.errors import SpolaError
from config.settings import Workspace
from integrations.github.api import GitHubApi
from integrations.github.polling.poller import GitHubPoller
from ports.errors import ServiceError
from store import spaces
from store.database import Database


class StoredSpaces:
    def __init__(self, database: Database, workspace: str, settings: Workspace, api: GitHubApi) -> None:
        self._database, self._workspace, self._settings, self._api = database, workspace, settings, api
        self.interval = min(api.settings.poll_interval or 15, 15)
        self._pollers: dict[str, GitHubPoller] = {}
        self._due: dict[str, float] = {}
        self._problems: dict[str, str] = {}

    def poll(self) -> None:
        """One repository's fault holds up no other."""
        with self._database.tx(self._workspace) as tx:
            found = spaces.every(tx, self._settings)
        repos = [space.repo for space in found if space.stored and self._settings.forge_of(space.repo) == "github"]
        for repo in (repo for repo in repos if self._due.get(repo, 0) <= time.monotonic()):
            if repo not in self._pollers:
                self._pollers[repo] = GitHubPoller(self._database, self._workspace, self._settings, self._api, repo)
            wait = self._pollers[repo].interval
            try:
                self._pollers[repo].poll()
                self._problems.pop(repo, None)
            except SpolaError as error:
                self._problems[repo] = f"{repo}: {error}"
                wait = max(wait, getattr(error, "retry_after", 0))
            self._due[repo] = time.monotonic() + wait
        if problems := [self._problems[repo] for repo in repos if repo in self._problems]:
            raise ServiceError("; ".join(problems), permanent=True)
